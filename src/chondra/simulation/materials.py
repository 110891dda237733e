"""What a simulated knee is made of, and how each material relaxes at 3 T."""

from enum import IntEnum
from typing import NamedTuple


class Material(IntEnum):
    AIR = 0
    SKIN = 1
    FAT = 2
    FAT_PAD = 3
    MUSCLE = 4
    TENDON = 5
    CRUCIATE = 6
    FASCIA = 7
    BLOOD = 8
    FLUID = 9
    SYNOVIUM = 10
    CORTEX = 11
    MARROW = 12
    OEDEMA = 13
    MENISCUS = 14
    # Cartilage, from its surface down. The radial zone is a blend of four, by its fibres' angle to the field.
    TANGENTIAL_ZONE = 15
    TRANSITIONAL_ZONE = 16
    RADIAL_AT_MAGIC_ANGLE = 17
    RADIAL_NEAR_MAGIC_ANGLE = 18
    RADIAL_OBLIQUE = 19
    RADIAL_ALONG_FIELD = 20


MATERIAL_COUNT = len(Material)
CARTILAGE_ZONES = tuple(material for material in Material if material >= Material.TANGENTIAL_ZONE)


class Properties(NamedTuple):
    """Densities are relative to free water.

    ``bound_pool`` is how much magnetisation transfer dims the water, relative to cartilage. ``coupling`` is
    the share of the dipolar relaxation that collagen has along the field: ((3 cos^2 - 1) / 2)^2 of its angle.
    """

    water: float
    t1_ms: float
    t2_ms: float
    fat: float = 0.0
    bound_pool: float = 0.0
    coupling: float = 0.0


RADIAL_COUPLINGS = (0.0, 0.15, 0.45, 1.0)

# Typical values, adjusted by eye against real scans.
PROPERTIES = {
    Material.AIR: Properties(0.0, 1000, 10),
    Material.SKIN: Properties(0.5, 900, 27, fat=0.15, bound_pool=0.8),
    Material.FAT: Properties(0.05, 900, 45, fat=1.0),
    Material.FAT_PAD: Properties(0.11, 900, 45, fat=0.88),
    Material.MUSCLE: Properties(0.78, 1300, 33, fat=0.03, bound_pool=1.0),
    Material.TENDON: Properties(0.22, 800, 9, bound_pool=1.0),
    Material.CRUCIATE: Properties(0.45, 900, 17, fat=0.03, bound_pool=1.0),
    Material.FASCIA: Properties(0.5, 900, 25, fat=0.08, bound_pool=0.7),
    Material.BLOOD: Properties(0.6, 1500, 70),
    Material.FLUID: Properties(1.0, 3000, 400),
    Material.SYNOVIUM: Properties(0.68, 1300, 60, fat=0.12, bound_pool=0.3),
    Material.CORTEX: Properties(0.05, 500, 8, fat=0.01),
    Material.MARROW: Properties(0.035, 900, 45, fat=0.85),
    Material.OEDEMA: Properties(0.68, 1500, 90, fat=0.25),
    Material.MENISCUS: Properties(0.56, 950, 13, bound_pool=1.0),
    # Fibres that lie every way within the surface have much the same coupling at any angle.
    Material.TANGENTIAL_ZONE: Properties(0.85, 1250, 55, bound_pool=0.9, coupling=0.3),
    Material.TRANSITIONAL_ZONE: Properties(0.85, 1200, 50, bound_pool=0.9),
    **{
        Material(Material.RADIAL_AT_MAGIC_ANGLE + step): Properties(0.78, 1000, 45, bound_pool=1.05, coupling=coupling)
        for step, coupling in enumerate(RADIAL_COUPLINGS)
    },
}
FAT_T1_MS = 370.0
FAT_T2_MS = 120.0
# What collagen along the field adds to cartilage's relaxation rate: deep cartilage then has a T2 near 15 ms.
DIPOLAR_RATE_PER_MS = 0.05
