"""Surfaces, their alignment, and the statistics of the knee's shape."""
