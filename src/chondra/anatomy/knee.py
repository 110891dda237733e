"""Moved to ``shape``."""

from chondra.anatomy.shape import KNEE_GRID, Bone, Knee

__all__ = ["KNEE_GRID", "Bone", "Knee"]
