"""The segmentation methods."""
