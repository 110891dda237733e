"""The label scheme, the two sides, and who drew a label map."""

from enum import IntEnum
from typing import Literal

Side = Literal["left", "right"]
SIDES: tuple[Side, ...] = ("left", "right")
Origin = Literal["automatic", "corrected", "manual"]  # drawn by a model, by a model and a person, or by a person


class Tissue(IntEnum):
    """The value of each tissue in a label map. Zero is background.

    Examples
    --------
    >>> Tissue.FEMORAL_CARTILAGE.value, Tissue(4).key
    (2, 'tibial_cartilage')
    """

    FEMUR = 1
    FEMORAL_CARTILAGE = 2
    TIBIA = 3
    TIBIAL_CARTILAGE = 4
    PATELLA = 5
    PATELLAR_CARTILAGE = 6
    MENISCUS = 7

    @property
    def key(self) -> str:
        """The name used in tables and files."""
        return self.name.lower()

    @property
    def words(self) -> str:
        """The name used in sentences."""
        return self.key.replace("_", " ")


CARTILAGE_OF = {
    Tissue.FEMUR: Tissue.FEMORAL_CARTILAGE,
    Tissue.TIBIA: Tissue.TIBIAL_CARTILAGE,
    Tissue.PATELLA: Tissue.PATELLAR_CARTILAGE,
}
BONES = tuple(CARTILAGE_OF)
CLASS_COUNT = len(Tissue) + 1
COLOURS = {
    Tissue.FEMUR: (241, 214, 145),
    Tissue.FEMORAL_CARTILAGE: (0, 220, 130),
    Tissue.TIBIA: (230, 159, 0),
    Tissue.TIBIAL_CARTILAGE: (70, 190, 255),
    Tissue.PATELLA: (255, 130, 100),
    Tissue.PATELLAR_CARTILAGE: (240, 110, 230),
    Tissue.MENISCUS: (150, 140, 255),
}
