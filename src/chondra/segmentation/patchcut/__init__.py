"""Lee et al. 2010: bones, then the bone-cartilage interface, then cartilage by patch graph cuts."""
