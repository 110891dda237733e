"""The structures round the mean knee, drawn as tubes: rows of x, y, z and radius, in millimetres."""

from dataclasses import dataclass

from chondra.simulation.materials import Material


@dataclass(frozen=True)
class Tube:
    """``stretch`` widens the tube along x, y and z, which makes bands and sheets."""

    material: Material
    path: tuple[tuple[float, float, float, float], ...]
    stretch: tuple[float, float, float] = (1, 1, 1)


_FAT, _MUSCLE, _TENDON, _FLUID = Material.FAT, Material.MUSCLE, Material.TENDON, Material.FLUID

# fmt: off
LEG = {
    "leg": Tube(_FAT, ((2, -2, 125, 65), (2, 0, 65, 58), (2, 1, 25, 54), (1, 6, -10, 51), (0, 16, -50, 51),
                       (-2, 20, -125, 54))),
    "front": Tube(_FAT, ((-3, -40, 125, 22), (-5, -42, 70, 20), (-5, -47, 35, 22), (-5, -34, 0, 18),
                         (-7, -20, -35, 16), (-3, -13, -125, 17)), (1.7, 1, 1)),
}
PADS = {
    "Hoffa's pad": Tube(Material.FAT_PAD, ((-4, -38, 12, 9), (-4, -28, 0, 12)), (1.9, 1, 1)),
    "popliteal fat": Tube(Material.FAT_PAD, ((-2, 8, 90, 10), (-2, 14, 45, 14), (-2, 24, 0, 9))),
    "notch": Tube(Material.SYNOVIUM, ((1, -14, 6, 5), (1, 0, 14, 10), (1, 14, 10, 8))),
}
MUSCLES = {
    "vastus medialis": Tube(_MUSCLE, ((30, -26, 48, 6), (29, -20, 68, 16), (24, -18, 125, 26))),
    "vastus lateralis": Tube(_MUSCLE, ((-30, -28, 62, 3), (-33, -20, 85, 12), (-33, -16, 125, 19))),
    "vastus intermedius": Tube(_MUSCLE, ((-4, -44, 82, 2), (-4, -44, 125, 8)), (2, 1, 1)),
    "biceps femoris": Tube(_MUSCLE, ((-41, 22, -5, 3), (-37, 24, 25, 9), (-30, 22, 60, 15), (-24, 18, 125, 20))),
    "semimembranosus": Tube(_MUSCLE, ((26, 36, 20, 3), (20, 38, 45, 9), (14, 32, 75, 18), (10, 28, 125, 22))),
    "sartorius": Tube(_MUSCLE, ((40, 12, -22, 3), (44, 24, 15, 7), (45, 22, 60, 9), (46, 14, 125, 11))),
    "soleus": Tube(_MUSCLE, ((-22, 31, -35, 6), (-12, 29, -70, 15), (-5, 26, -125, 21)), (1.4, 1, 1)),
    "medial gastrocnemius": Tube(_MUSCLE, ((16, 6, 52, 6), (15, 24, 40, 10), (17, 35, 10, 13), (19, 39, -30, 19),
                                           (21, 40, -125, 26))),
    "lateral gastrocnemius": Tube(_MUSCLE, ((-22, 6, 52, 5), (-21, 24, 38, 10), (-20, 34, 8, 13),
                                            (-18, 43, -35, 16), (-18, 48, -125, 18))),
    "popliteus": Tube(_MUSCLE, ((-22, 24, -6, 4), (-8, 22, -25, 10), (3, 16, -50, 11), (0, 12, -125, 10)),
                      (1.6, 1, 1)),
    "tibialis anterior": Tube(_MUSCLE, ((-31, -6, -28, 7), (-28, -6, -50, 15), (-26, -6, -125, 18))),
    "peroneus longus": Tube(_MUSCLE, ((-43, 10, -35, 4), (-40, 14, -125, 12))),
}
RECESSES = {
    "suprapatellar": Tube(_FLUID, ((-7, -43, 40, 3), (-8, -44, 58, 3.5), (-8, -43, 80, 2)), (5, 1, 1)),
    "lateral gutter": Tube(_FLUID, ((-24, -42, 42, 3), (-34, -28, 36, 4), (-38, -12, 28, 2)), (1, 1, 4)),
    "medial gutter": Tube(_FLUID, ((14, -44, 38, 3), (28, -34, 32, 3), (37, -20, 26, 2)), (1, 1, 4)),
    "infrapatellar": Tube(_FLUID, ((-18, -22, 5, 3), (0, -20, 6, 5), (14, -24, 4, 2))),
    "cruciate": Tube(_FLUID, ((-3, 10, 22, 4), (4, 20, 12, 5), (12, 22, 2, 3))),
    "popliteal": Tube(_FLUID, ((-35, 12, 8, 3), (-28, 22, -2, 4), (-20, 24, -14, 2))),
    "Baker's cyst": Tube(_FLUID, ((24, 30, 28, 3), (28, 42, 12, 7), (28, 46, -10, 4))),
}
LIGAMENTS = {
    "quadriceps": Tube(_TENDON, ((-5, -56, 48, 3.8), (-4, -54, 70, 4), (-3, -55, 125, 3.2)), (4, 1, 1)),
    "patellar": Tube(_TENDON, ((-5, -61, 45, 2), (-5, -60, 28, 2.2), (-5, -53, 15, 2.8), (-6, -42, -5, 2.3),
                               (-9, -29, -30, 2.5), (-9, -26, -45, 1.5)), (5.5, 1, 1)),
    "anterior cruciate": Tube(Material.CRUCIATE, ((-6, 6, 27, 4), (0, -4, 12, 4), (3, -12, 2, 5))),
    "posterior cruciate": Tube(_TENDON, ((9, -8, 16, 4), (5, 6, 16, 3.6), (2, 15, 7, 3.6), (0, 20, -8, 4))),
    "medial collateral": Tube(_TENDON, ((42, -2, 30, 1.5), (39.5, -2, 0, 1.5), (33, -3, -22, 1.3), (21, -3, -55, 1)),
                              (1, 6, 1)),
    "lateral collateral": Tube(_TENDON, ((-40, 2, 25, 2.2), (-41, 18, -18, 2.2))),
    "iliotibial band": Tube(_TENDON, ((-31, -20, -10, 1.3), (-41, -20, 25, 1.3), (-53, -12, 125, 1.3)), (1, 7, 1)),
    "lateral retinaculum": Tube(Material.FASCIA, ((-26, -52, 32, 1.3), (-40, -26, 28, 1.2)), (1, 1, 16)),
    "medial retinaculum": Tube(Material.FASCIA, ((12, -53, 32, 1.3), (34, -34, 28, 1.1), (43, -6, 26, 1)), (1, 1, 16)),
    "medial capsule": Tube(Material.CRUCIATE, ((24, 14, 44, 2), (24, 26, 26, 1.5), (24, 25, 5, 1.5), (24, 23, -8, 2)),
                           (7, 1, 1)),
    "lateral capsule": Tube(Material.CRUCIATE, ((-22, 14, 45, 1.6), (-22, 25, 26, 1.2), (-22, 22, 0, 1.2)), (7, 1, 1)),
    "semimembranosus": Tube(_TENDON, ((29, 22, -8, 3), (29, 32, 15, 3.2), (25, 36, 55, 2))),
    "semitendinosus": Tube(_TENDON, ((24, -6, -48, 2), (35, 34, 0, 2.2), (30, 46, 50, 2.5), (22, 50, 125, 4))),
    "biceps": Tube(_TENDON, ((-39, 22, -18, 3), (-43, 20, 15, 2.5), (-42, 24, 50, 1.5))),
}
VESSELS = {
    "artery": Tube(Material.BLOOD, ((6, 6, 125, 3.5), (-2, 10, 55, 3.3), (-4, 23, 15, 3), (-6, 31, -20, 3),
                                    (-10, 26, -60, 2.5), (-12, 18, -125, 2))),
    "vein": Tube(Material.BLOOD, ((1, 12, 125, 4), (-5, 18, 55, 4), (-2, 30, 15, 3.5), (-1, 35, -20, 3),
                                  (-4, 28, -125, 2.5))),
    "nerve": Tube(Material.FASCIA, ((-8, 26, 125, 4), (-7, 30, 55, 3), (-5, 38, 10, 2.5), (-6, 32, -125, 2))),
    "saphenous vein": Tube(Material.BLOOD, ((56, 18, 125, 2), (51, 20, 10, 2), (40, 0, -125, 2))),
}
FIBULA = Tube(Material.CORTEX, ((-36, 25, -17, 4), (-33, 22, -28, 11), (-34, 20, -48, 7), (-33, 18, -125, 6.5)))
# fmt: on
