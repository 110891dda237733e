"""The label scheme."""

from enum import IntEnum


class Tissue(IntEnum):
    """A label value. Zero is background."""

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


CARTILAGE_OF = {
    Tissue.FEMUR: Tissue.FEMORAL_CARTILAGE,
    Tissue.TIBIA: Tissue.TIBIAL_CARTILAGE,
    Tissue.PATELLA: Tissue.PATELLAR_CARTILAGE,
}
BONES = tuple(CARTILAGE_OF)
CLASS_COUNT = len(Tissue) + 1
