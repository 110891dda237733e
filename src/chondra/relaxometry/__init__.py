"""T2, T2* and T1rho maps, and their values by region."""
