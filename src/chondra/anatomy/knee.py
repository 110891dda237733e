"""A knee's shape as smooth fields in one frame: a right knee, with the joint at the origin."""

from dataclasses import dataclass

import numpy as np

from chondra.arrays import Floats
from chondra.tissues import Tissue
from chondra.volume import Grid, Volume

# x runs from lateral to medial, y from anterior to posterior, z from the foot to the hip.
KNEE_GRID = Grid.spanning((-58, -76, -100), (58, 56, 100), 1.0)


@dataclass(frozen=True)
class Bone:
    """One bone and its cartilage, which fills the space where ``0 < distance < thickness``."""

    distance: Volume
    thickness: Volume
    landmarks: Floats  # (n, 3), in correspondence between knees


@dataclass(frozen=True)
class Knee:
    """Fields on ``KNEE_GRID``. ``meniscus`` is a signed distance; bone and cartilage take precedence."""

    bones: dict[Tissue, Bone]
    meniscus: Volume

    @property
    def landmarks(self) -> Floats:
        return np.vstack([bone.landmarks for bone in self.bones.values()])
