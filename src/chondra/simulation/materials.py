"""What a simulated knee is made of, and how each material relaxes at 3 T."""

from enum import IntEnum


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
    DEEP_CARTILAGE = 15
    SUPERFICIAL_CARTILAGE = 16


# Water density, T1 (ms), T2 (ms), fat density. Typical values, adjusted by eye against real scans.
PROPERTIES = {
    Material.AIR: (0.0, 1000, 10, 0.0),
    Material.SKIN: (0.5, 900, 27, 0.15),
    Material.FAT: (0.05, 900, 45, 1.0),
    Material.FAT_PAD: (0.11, 900, 45, 0.88),
    Material.MUSCLE: (0.78, 1300, 31, 0.03),
    Material.TENDON: (0.22, 800, 9, 0.0),
    Material.CRUCIATE: (0.45, 900, 16, 0.03),
    Material.FASCIA: (0.5, 900, 24, 0.08),
    Material.BLOOD: (0.6, 1500, 60, 0.0),
    Material.FLUID: (1.0, 3200, 400, 0.0),
    Material.SYNOVIUM: (0.68, 1300, 55, 0.12),
    Material.CORTEX: (0.05, 500, 8, 0.01),
    Material.MARROW: (0.025, 900, 40, 0.85),
    Material.OEDEMA: (0.68, 1500, 90, 0.25),
    Material.MENISCUS: (0.52, 950, 12, 0.0),
    Material.DEEP_CARTILAGE: (0.76, 1000, 33, 0.0),
    Material.SUPERFICIAL_CARTILAGE: (0.85, 1200, 45, 0.0),
}
FAT_T1_MS = 370.0
FAT_T2_MS = 100.0
