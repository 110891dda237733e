"""Two small networks: a coarse one in 3D finds the knee, a fine one draws it on each slice."""
