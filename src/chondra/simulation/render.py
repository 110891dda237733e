"""The noise-free signal and the true label of every voxel of a phantom."""

import math
from typing import NamedTuple

import numpy as np

from chondra.anatomy.knee import KNEE_GRID
from chondra.arrays import Array, Floats
from chondra.compiled import compiled, inlined
from chondra.sampling.trilinear import apply_matrix, cell, interpolate
from chondra.simulation.materials import Material
from chondra.simulation.phantom import CHANNEL_COUNT, FLUID, MENISCUS, THICKNESS, Phantom
from chondra.simulation.surroundings import SOFT_GRID
from chondra.simulation.textures import TILE_SIZE, noise_tile
from chondra.tissues import Tissue
from chondra.volume import Grid

_SAMPLE_STEP_MM = 1.0
_KNEE_X, _KNEE_Y, _KNEE_Z = KNEE_GRID.corners[0].tolist()  # its voxels are 1 mm
_SOFT_X, _SOFT_Y, _SOFT_Z = SOFT_GRID.corners[0].tolist()
_SOFT_STEP = float(SOFT_GRID.spacing[0])
_PHYSIS_HEIGHTS_MM = (32.0, -14.0, 1e3)


class Look(NamedTuple):
    """How the fine structure of one knee shows."""

    texture_shift: float
    grain: float
    septa: float
    marbling: float
    trabeculae: float
    physis: float
    cortex_mm: float
    plate_mm: float
    shaft_cortex_mm: float
    periosteum_mm: float
    dark_base: float
    wet_surface: float
    mottling: float
    surface_line: float
    synovitis: float
    meniscal_signal: float
    # What makes a scan harder to read than a usual one.
    magic_angle: float = 0.0
    blotches: float = 0.0
    laminae: float = 0.0
    clutter: float = 0.0
    clear_fluid: float = 0.0


def random_look(rng: np.random.Generator) -> Look:
    return Look(
        texture_shift=rng.uniform(500, 1500),
        grain=rng.uniform(0.01, 0.07),
        septa=rng.uniform(0.15, 1.0),
        marbling=rng.uniform(1.0, 2.6),
        trabeculae=rng.uniform(0.03, 0.2),
        physis=rng.uniform(0, 0.5),
        cortex_mm=rng.uniform(0.1, 0.9),
        plate_mm=0.1 + 1.6 * rng.uniform(0, 1) ** 2,
        shaft_cortex_mm=rng.uniform(1.0, 3.5),
        periosteum_mm=rng.uniform(-0.4, 0.8),
        dark_base=rng.uniform(0, 1) ** 3 * 0.4,
        wet_surface=rng.uniform(-0.4, 0.4),
        mottling=rng.uniform(0.03, 0.16),
        surface_line=rng.uniform(0, 1) * 0.6,
        synovitis=rng.uniform(-0.8, 0.8),
        meniscal_signal=rng.uniform(-0.5, 0.15),
    )


def render(phantom: Phantom, signals: Floats, look: Look, grid: Grid, slice_mm: float) -> tuple[Floats, Array]:
    """Water + i fat, and labels, on a ``grid`` in the knee's frame whose first axis crosses the slices.

    A voxel's signal is the mean through the slice's thickness; its label is the tissue at its centre.
    """
    count = 2 * int(slice_mm / _SAMPLE_STEP_MM / 2 + 0.3) + 1
    depths = (np.arange(count) - count // 2) / count * slice_mm / grid.spacing[0]
    image, labels = np.zeros(grid.shape, np.complex64), np.zeros(grid.shape, np.uint8)
    sharpness = 1 / max(grid.spacing[1], 0.6 * slice_mm / count)
    arrays = (phantom.joint, phantom.near_joint, phantom.soft_tissue, phantom.marrow_lesions, noise_tile())
    _render(*arrays, signals, look, grid.affine, depths, sharpness, image, labels)
    return image, labels


@inlined
def _unit(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inlined
def _mix(base: complex, other: complex, share: float) -> complex:
    part = _unit(share)
    return complex(base.real + part * (other.real - base.real), base.imag + part * (other.imag - base.imag))


@inlined
def _noise(tile: Floats, x: float, y: float, z: float, shift: float) -> float:
    x, y, z = x + shift, y + 1.37 * shift, z + 1.71 * shift
    wrap = ~(TILE_SIZE - 1)
    return interpolate(tile, x - (int(x) & wrap), y - (int(y) & wrap), z - (int(z) & wrap))


@inlined
def _material_at(materials: Array, x: float, y: float, z: float) -> tuple[int, int, float]:
    """Two materials among eight neighbours, and by how much of the weight the first leads."""
    i, i2, u = cell((x - _SOFT_X) / _SOFT_STEP, materials.shape[0])
    j, j2, v = cell((y - _SOFT_Y) / _SOFT_STEP, materials.shape[1])
    k, k2, w = cell((z - _SOFT_Z) / _SOFT_STEP, materials.shape[2])
    corners = (
        materials[i, j, k], materials[i, j, k2], materials[i, j2, k], materials[i, j2, k2],
        materials[i2, j, k], materials[i2, j, k2], materials[i2, j2, k], materials[i2, j2, k2],
    )  # fmt: skip
    low, high = min(corners), max(corners)
    if low == high:
        return int(low), int(low), 1.0
    nearest = corners[4 * (u > 0.5) + 2 * (v > 0.5) + (w > 0.5)]
    rival = low if nearest == high else high
    lead = np.float32(0)
    for n in range(8):
        weight = (u if n & 4 else 1 - u) * (v if n & 2 else 1 - v) * (w if n & 1 else 1 - w)
        lead += weight * (int(corners[n] == nearest) - int(corners[n] == rival))
    return int(nearest), int(rival), float(lead)


@inlined
def _read_joint(joint: Floats, x: float, y: float, z: float, out: Floats) -> None:
    i, i2, u = cell(x - _KNEE_X, joint.shape[0])
    j, j2, v = cell(y - _KNEE_Y, joint.shape[1])
    k, k2, w = cell(z - _KNEE_Z, joint.shape[2])
    for channel in range(CHANNEL_COUNT):
        a = joint[i, j, k, channel] + w * (joint[i, j, k2, channel] - joint[i, j, k, channel])
        b = joint[i, j2, k, channel] + w * (joint[i, j2, k2, channel] - joint[i, j2, k, channel])
        c = joint[i2, j, k, channel] + w * (joint[i2, j, k2, channel] - joint[i2, j, k, channel])
        d = joint[i2, j2, k, channel] + w * (joint[i2, j2, k2, channel] - joint[i2, j2, k, channel])
        a, c = a + v * (b - a), c + v * (d - c)
        out[channel] = a + u * (c - a)


@inlined
def _rise(joint: Floats, bone: int, x: float, y: float, z: float) -> float:
    """The upward part of a bone's normal."""
    i, j = cell(x - _KNEE_X + 0.5, joint.shape[0])[0], cell(y - _KNEE_Y + 0.5, joint.shape[1])[0]
    k, k2, _ = cell(z - _KNEE_Z, joint.shape[2])
    return min(abs(float(joint[i, j, k2, bone] - joint[i, j, k, bone])), 1.0)


@inlined
def _soft_signal(material: int, signals: Floats, look: Look, streak: float, fine: float) -> complex:
    signal: complex = signals[material]
    if material == Material.FAT.value or material == Material.FAT_PAD.value:
        signal = _mix(signal, signals[Material.FASCIA.value], look.septa * (1 - 3 * abs(streak + 0.3 * fine - 0.8)))
        return _mix(signal, signals[Material.BLOOD.value], look.septa * (fine - 0.5 * streak - 1.4))
    if material == Material.MUSCLE.value:
        return _mix(signal, signals[Material.FAT.value], 0.8 * (streak + 0.3 * fine - look.marbling))
    if material == Material.CRUCIATE.value or material == Material.SYNOVIUM.value:
        return _mix(_mix(signal, signals[Material.FAT_PAD.value], 0.5 * streak + 0.2 * fine), 0j, -0.3 * streak)
    return signal


@inlined
def _cartilage_signal(signals: Floats, look: Look, distance: float, thickness: float, patchy: float) -> complex:
    height = distance / max(thickness, 0.3)
    # The deep zone's signal varies along the plate with the angle between its fibres and the field.
    deep, superficial = signals[Material.DEEP_CARTILAGE.value], signals[Material.SUPERFICIAL_CARTILAGE.value]
    signal = _mix(deep, superficial, 1.4 * height - 0.2 + 0.25 * patchy)
    signal = _mix(
        signal, signals[Material.FLUID.value], look.wet_surface * (1 + 0.5 * patchy) * _unit(2 * height - 0.8)
    )
    base = look.dark_base * _unit(0.7 - 0.4 * patchy) * _unit(1 - height / 0.55)
    line = look.surface_line * _unit(1 - (thickness - distance) / 0.45)
    return signal * ((1 - base) * (1 - line) * (1 + look.mottling * patchy))


@inlined
def _cartilage_gain(look: Look, rise: float, height: float, blotch: float) -> float:
    """Intact cartilage is brightest where its normal, of upward part ``rise``, is 55 degrees from the field."""
    coupling = abs(1.5 * rise * rise - 0.5)
    return math.exp(look.magic_angle * (0.5 - coupling) * (1.1 - 0.2 * height) + look.blotches * blotch)


@inlined
def _marrow_signal(
    signals: Floats,
    look: Look,
    lesions: Floats,
    bone: int,
    x: float,
    y: float,
    z: float,
    fine: float,
    patchy: float,
) -> complex:
    signal = _mix(signals[Material.MARROW.value], signals[Material.OEDEMA.value], 0.035 * (patchy + fine - 0.7))
    for n in range(len(lesions)):
        away = ((x - lesions[n, 0]) ** 2 + (y - lesions[n, 1]) ** 2 + (z - lesions[n, 2]) ** 2) / lesions[n, 3] ** 2
        if away < 2:
            share = abs(lesions[n, 4]) * _unit(1 - away / 2) ** 2 * (1 + 0.3 * patchy + 0.35 * fine)
            signal = _mix(signal, signals[Material.OEDEMA.value if lesions[n, 4] > 0 else Material.CORTEX.value], share)
    scar = look.physis * _unit(1 - abs(z - _PHYSIS_HEIGHTS_MM[bone] - 1.2 * patchy - 3 * math.cos(y / 12)))
    struts = look.trabeculae * _unit(1.2 - abs(z - 12) / 60) * (fine + 0.4 * patchy)
    return signal * max((1 - scar) * (1 - struts), 0.0)


@compiled
def _render(
    joint: Floats,
    near_joint: Array,
    materials: Array,
    lesions: Floats,
    tile: Floats,
    signals: Floats,
    look: Look,
    to_knee: Floats,
    depths: Floats,
    sharpness: float,
    image: Floats,
    labels: Array,
) -> None:
    fields = np.empty(CHANNEL_COUNT, np.float32)
    for i in range(image.shape[0]):
        for depth in depths:
            for j in range(image.shape[1]):
                for k in range(image.shape[2]):
                    x, y, z = apply_matrix(to_knee, i + depth, j, k)
                    near = near_joint[
                        cell(x - _KNEE_X + 0.5, joint.shape[0])[0],
                        cell(y - _KNEE_Y + 0.5, joint.shape[1])[0],
                        cell(z - _KNEE_Z + 0.5, joint.shape[2])[0],
                    ]
                    coarse = materials[
                        cell((x - _SOFT_X) / _SOFT_STEP + 0.5, materials.shape[0])[0],
                        cell((y - _SOFT_Y) / _SOFT_STEP + 0.5, materials.shape[1])[0],
                        cell((z - _SOFT_Z) / _SOFT_STEP + 0.5, materials.shape[2])[0],
                    ]
                    if coarse == Material.AIR.value and not near:
                        continue
                    fine = _noise(tile, 2.0 * x, 2.0 * y, 1.5 * z, 3 * look.texture_shift)
                    streak = _noise(tile, 0.9 * x, 0.9 * y + 0.1 * z, 0.25 * z, look.texture_shift)
                    # Noise in the look-up hides the steps of the material map.
                    material, rival, lead = _material_at(materials, x + 0.2 * streak, y + 0.1 * fine, z + 0.2 * streak)
                    signal = _soft_signal(material, signals, look, streak, fine)
                    if rival != material:
                        signal = _mix(signal, _soft_signal(rival, signals, look, streak, fine), 0.5 - 0.55 * lead)
                    signal *= 1 + look.grain * (streak + fine)
                    if look.clutter:
                        sheet = _noise(tile, 0.25 * x, 0.7 * y - 0.1 * z, 0.2 * z, 4 * look.texture_shift)
                        ridge = _unit(1 - 5 * abs(sheet - 0.3 + 0.08 * fine)) * streak
                        signal *= max(1 + look.clutter * (0.35 * sheet + 1.5 * ridge), 0.1)
                    if near:
                        _read_joint(joint, x, y, z, fields)
                        bone = 0
                        for other in range(1, 3):
                            if fields[other] - fields[THICKNESS + other] < fields[bone] - fields[THICKNESS + bone]:
                                bone = other
                        distance, thickness = fields[bone], fields[THICKNESS + bone]
                        patchy = _noise(tile, 0.3 * x, 0.3 * y, 0.3 * z, 2 * look.texture_shift)
                        if distance > -1:
                            above = distance - thickness
                            if look.laminae and above > -0.5:
                                # Capsule, fat and tendons lie in sheets round the joint, and mimic cartilage.
                                layer = _noise(tile, 0.15 * x + 3 * above, 0.15 * y, 0.15 * z, look.texture_shift)
                                signal *= math.exp(look.laminae * (layer - 0.4) * _unit(1.5 - above / 2))
                            lining = _unit(1.6 - fields[FLUID]) * _unit(0.5 - 0.6 * patchy)
                            signal = _mix(signal, signals[Material.CRUCIATE.value], lining)
                            synovium = look.synovitis + 0.3 * streak + 0.3 * patchy
                            synovium -= look.clear_fluid * _unit(4 - distance)
                            fluid = _mix(signals[Material.FLUID.value], signals[Material.SYNOVIUM.value], synovium)
                            signal = _mix(signal, fluid, 0.5 - fields[FLUID] * sharpness)
                            worn = (look.meniscal_signal + 0.25 * patchy) * _unit(-fields[MENISCUS])
                            meniscus = _mix(signals[Material.MENISCUS.value], signals[Material.SYNOVIUM.value], worn)
                            signal = _mix(signal, meniscus, 0.5 - fields[MENISCUS] * sharpness)
                            sheath = look.periosteum_mm * (1 + 0.5 * patchy) * _unit(fields[FLUID])
                            signal = _mix(signal, signals[Material.TENDON.value], 0.5 + (sheath - distance) * sharpness)
                            cover = _unit(0.5 + (thickness - distance) * sharpness) * _unit(4 * thickness)
                            cartilage = _cartilage_signal(signals, look, distance, thickness, patchy)
                            if cover and look.magic_angle:
                                blotch = _noise(tile, 0.4 * x, 0.4 * y, 0.4 * z + 9 * bone, 5 * look.texture_shift)
                                rise = _rise(joint, bone, x, y, z)
                                cartilage *= _cartilage_gain(look, rise, _unit(distance / thickness), blotch)
                            signal = _mix(signal, cartilage, cover)
                        if distance < 1:
                            shaft = _unit((abs(z - 10) - 35) / 50) if bone < 2 else 0.1
                            shell = look.cortex_mm + (look.plate_mm - look.cortex_mm) * _unit(thickness)
                            shell = (shell + look.shaft_cortex_mm * shaft) * (1 + 0.3 * patchy)
                            marrow = _marrow_signal(signals, look, lesions, bone, x, y, z, fine, patchy)
                            # Of the part of the voxel that is in bone, a thin shell is only a small share.
                            in_bone, deeper = _unit(0.5 - distance * sharpness), 0.5 - (distance + shell) * sharpness
                            inside = _mix(signals[Material.CORTEX.value], marrow, _unit(deeper) / max(in_bone, 1e-3))
                            signal = _mix(signal, inside, in_bone)
                        if depth == 0 and distance < thickness:
                            labels[i, j, k] = 2 * bone + (1 if distance < 0 else 2)
                        elif depth == 0 and fields[MENISCUS] < 0:
                            labels[i, j, k] = Tissue.MENISCUS.value
                    image[i, j, k] += signal / len(depths)
