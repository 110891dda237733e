"""Scanning a phantom: field of view, chemical shift, coil sensitivity, blur and Rician noise."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from chondra.anatomy.align import MIRROR
from chondra.arrays import Floats
from chondra.simulation.phantom import Phantom
from chondra.simulation.render import Look, random_look, render
from chondra.simulation.sequences import Sequence
from chondra.simulation.textures import smooth_noise
from chondra.tissues import Side
from chondra.volume import Grid, LabelMap, Volume, affine_from

Plane = Literal["sagittal", "coronal", "axial"]
PLANES: tuple[Plane, ...] = ("sagittal", "coronal", "axial")

# Patient directions of the (slice, row, column) axes.
_AXES: dict[Plane, list[list[int]]] = {
    "sagittal": [[-1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "coronal": [[0, 1, 0], [0, 0, -1], [1, 0, 0]],
    "axial": [[0, 0, 1], [0, 1, 0], [1, 0, 0]],
}
_USUAL_CENTRE = np.array([0.0, -6.0, 10.0])


@dataclass(frozen=True)
class Placement:
    """How the knee lies in the scanner, and what is scanned. ``grid`` is indexed (slice, row, column)."""

    grid: Grid
    to_knee: Floats


def random_placement(
    sequence: Sequence,
    plane: Plane,
    side: Side,
    rng: np.random.Generator,
    *,
    field_mm: float = 140.0,
    slab_mm: float = 112.0,
    looseness: float = 1.0,
) -> Placement:
    """A ``looseness`` of one is a careful radiographer's variation in pose and centring."""
    spacing = np.array([sequence.slice_mm, sequence.pixel_mm, sequence.pixel_mm])
    shape = np.maximum(np.rint(np.array([slab_mm, field_mm, field_mm]) / spacing), 2).astype(int)
    axes = np.array(_AXES[plane]).T * spacing
    grid = Grid(tuple(shape.tolist()), affine_from(axes, -axes @ (shape - 1) / 2))
    tilt = Rotation.from_rotvec(looseness * rng.normal(0, (4, 2.5, 4)), degrees=True).as_matrix()
    size = np.exp(looseness * (rng.normal(0, 0.025) + rng.normal(0, 0.012, 3)))
    to_knee = affine_from(size[:, None] * tilt, _USUAL_CENTRE + looseness * rng.normal(0, (2, 3, 4)))
    return Placement(grid, to_knee @ (MIRROR if side == "left" else np.eye(4)))


def scan_phantom(
    phantom: Phantom,
    sequence: Sequence,
    signals: Floats,
    placement: Placement,
    rng: np.random.Generator,
    look: Look | None = None,
) -> tuple[list[Volume], LabelMap]:
    """One volume per row of ``signals``, and the true labels. They are indexed (column, row, slice)."""
    grid, look = placement.grid, look or random_look(rng)
    in_knee = Grid(grid.shape, placement.to_knee @ grid.affine)
    excited_mm = sequence.slice_mm * (rng.uniform(0.8, 1) if sequence.kind == "spin-echo" else 1)
    sensitivity = _coil_sensitivity(grid, rng)
    fat_gain = np.exp(
        smooth_noise(grid, 60.0, rng) * np.float32(rng.uniform(0.1, 0.45) * max(1 - sequence.fat_signal, 0))
    )
    fat_shift = np.roll([0, 0, rng.normal(0, 0.5) / sequence.pixel_mm], -rng.integers(2))
    resolution_mm = rng.uniform(0.35, 1.05 if sequence.kind == "spin-echo" else 0.65) * rng.uniform(0.85, 1.15, 2)
    blur = [_point_spread(min(sequence.pixel_mm / size, 1), rng.uniform(1.5, 8)) for size in resolution_mm]
    noise = np.float32(sequence.noise * rng.uniform(0.6, 1.4))
    noise_gain = float(np.prod([np.linalg.norm(kernel) for kernel in blur]))
    to_file = grid.affine[:, [2, 1, 0, 3]]
    echoes = []
    for echo_signals in signals:
        image, labels = render(phantom, echo_signals, look, in_knee, excited_mm)
        clean = (image.real + _shifted(image.imag * fat_gain, fat_shift)) * sensitivity
        # Noise passes through the same reconstruction filter as the signal.
        real = _filtered(clean + noise / noise_gain * rng.standard_normal(grid.shape, np.float32), blur)
        imaginary = noise * rng.standard_normal(grid.shape, np.float32)
        echoes.append(Volume(np.sqrt(real * real + imaginary * imaginary).T, to_file))
    return echoes, LabelMap(labels.T, to_file)


def _coil_sensitivity(grid: Grid, rng: np.random.Generator) -> Floats:
    """A smooth bias, which also fades towards the ends of the coil."""
    bias = smooth_noise(grid, 70.0, rng) * np.float32(rng.uniform(0.04, 0.25))
    height = sum(row * index for row, index in zip(grid.affine[2], np.indices(grid.shape, sparse=True), strict=False))
    fading = ((height + grid.affine[2, 3] - rng.normal(0, 10)) / rng.uniform(70, 150)) ** 4
    return np.asarray(np.exp(bias - fading.astype(np.float32)))


def _point_spread(bandwidth: float, lobes: float) -> Floats:
    """A tapered sinc: k-space is sampled out to ``bandwidth`` of the grid's limit, so edges ring."""
    offsets = np.arange(-7, 8) * bandwidth
    kernel = np.sinc(offsets) * np.exp(-((offsets / min(lobes, 5 * bandwidth)) ** 2))
    return np.asarray(kernel / kernel.sum())


def _filtered(image: Floats, kernels: list[Floats]) -> Floats:
    """Within each slice. A product of matrices is several times faster than ndimage's own pass."""
    rows, columns = (
        ndimage.correlate1d(np.eye(size, dtype=np.float32), kernel, 0)
        for size, kernel in zip(image.shape[1:], kernels, strict=True)
    )
    return np.asarray(rows @ image @ columns.T)


def _shifted(image: Floats, shift: Floats) -> Floats:
    """Move by a fraction of a voxel along the one axis where ``shift`` is not zero."""
    axis = int(np.abs(shift).argmax())
    whole, part = divmod(float(shift[axis]), 1)
    return np.asarray((1 - part) * np.roll(image, int(whole), axis) + part * np.roll(image, int(whole) + 1, axis))
