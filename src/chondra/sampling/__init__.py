"""Values of a volume between its voxels."""
