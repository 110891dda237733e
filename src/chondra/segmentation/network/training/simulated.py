"""Patches of a simulated knee for the fine network, each in a contrast of its own.

A few short stacks of slices are rendered once, as amounts of each material. Every patch then gets a new sequence,
coil and readout, so the network sees one anatomy in hundreds of contrasts, always with the same labels.
"""

from dataclasses import dataclass, replace

import numpy as np

from chondra.anatomy.shape import KNEE_GRID, Knee
from chondra.arrays import Array, Floats, Integers
from chondra.segmentation.intensity import intensity_window, windowed
from chondra.segmentation.network.contrast import GROUPS, LEVEL_COUNT, grey_levels, with_grey_levels
from chondra.segmentation.network.inputs import FINE_PIXEL_MM
from chondra.segmentation.network.training.augment import (
    interpolation,
    random_curve,
    refiltered,
    smooth_fields,
    smoothing,
    spoilt_priors,
)
from chondra.segmentation.network.training.examples import FINE_PATCH, LEVEL_ERROR, Patch, random_centres, random_corner
from chondra.simulation.materials import MATERIAL_COUNT
from chondra.simulation.microstructure import random_microstructure
from chondra.simulation.phantom import Phantom
from chondra.simulation.readout import Readout, read_out
from chondra.simulation.render import render, water_and_fat
from chondra.simulation.scanner import random_pose
from chondra.simulation.textures import smooth_noise
from chondra.simulation.variety import PLANE_SHARES, THIN_SHARE, varied_readout, varied_sequence, varied_signals
from chondra.tissues import BONES, CARTILAGE_OF, SIDES, Tissue
from chondra.volume import Grid, affine_from, transform_points

_STACKS = 8
_STACK_SHAPE = (7, 192, 192)
# The tissue that a stack is centred on, and how often.
_CENTRE_SHARES = dict(zip(Tissue, (0.09, 0.36, 0.07, 0.31, 0.02, 0.13, 0.02), strict=True))
_WHOLE_FIELD = Grid.spanning((-45, -72, -60), (45, 68, 80), 14.0)  # a sample of what a whole scan shows
_SINGLE_SHARE = 0.12  # of sagittal patches, which have no neighbours
_END_SHARE = 0.04  # of patches, which are of the first or last slice of a scan
_NO_MENISCUS_SHARE = 0.3  # of single slices
_JOINT_GAIN, _LOCAL_GAIN = 0.3, 0.18  # spreads of log sensitivity: of the joint in the scan, of a patch in the joint
_SAMPLES_PER_STACK = 64
_ROUGHNESS_PIXELS = 1.2
_PRIOR_ERRORS_MM = (0.4, 0.9, 1.7)
_PRIOR_SIZE = FINE_PATCH // 2


@dataclass(frozen=True)
class _Stack:
    grid: Grid  # in the knee's frame
    composition: Array
    labels: Array
    centres: Integers
    thin: bool
    sagittal: bool


@dataclass(frozen=True)
class SimulatedExample:
    stacks: list[_Stack]
    whole_field: Array  # a composition
    group_samples: list[Array]  # a composition for each of the groups that have grey levels
    expected: Array  # labels on KNEE_GRID, from which the priors are made

    @classmethod
    def of(cls, phantom: Phantom, rng: np.random.Generator) -> "SimulatedExample":
        expected = _expected_labels(phantom.intact, rng)
        joint_end = expected[::2, ::2, ::2].copy()
        joint_end[:, :, :12] = joint_end[:, :, -8:] = 0  # few scans reach so far along the shafts
        stacks = []
        if phantom.defects:
            areas = np.array([defect.radius_mm**2 for defect in phantom.defects])
            stacks.append(_stack(phantom, phantom.defects[rng.choice(len(areas), p=areas / areas.sum())].centre, rng))
        for tissue in rng.choice(list(_CENTRE_SHARES), _STACKS - len(stacks), p=list(_CENTRE_SHARES.values())):
            voxels = np.argwhere(joint_end == (tissue if (joint_end == tissue).any() else Tissue.FEMUR))
            stacks.append(_stack(phantom, transform_points(KNEE_GRID.affine, 2 * rng.choice(voxels)), rng))
        whole_field, _ = render(phantom, random_microstructure(rng), _WHOLE_FIELD, 1.0, edge_mm=1.0)
        return cls(stacks, whole_field, [_rough_sample(stacks, group, rng) for group in GROUPS], expected)

    def patch(self, rng: np.random.Generator) -> Patch:
        stack = self.stacks[rng.integers(len(self.stacks))]
        index, *centre = stack.centres[rng.integers(len(stack.centres))]
        corner = random_corner(np.array(centre), _STACK_SHAPE[1:], rng)
        rows, columns = (slice(start, start + FINE_PATCH) for start in corner)
        single = stack.sagittal and rng.random() < _SINGLE_SHARE
        shown = slice(index, index + 1) if single else slice(index - 1, index + 2)

        composition = np.ascontiguousarray(stack.composition[shown, :, rows, columns])
        image, levels = self._scanned(composition, stack.thin, rng)
        if single and rng.random() < _NO_MENISCUS_SHARE:
            levels[-1] = 0
        priors = self._priors(stack.grid.cropped((slice(index, index + 1), rows, columns)), rng)
        priors = with_grey_levels(priors, levels)
        labels = stack.labels[index, rows, columns]
        if single:
            mirror = slice(None, None, rng.choice((-1, 1)))  # a picture may face either way
            return image[[0, 0, 0], mirror], priors[:, mirror], labels[mirror]
        order = [1, 1, 2] if rng.random() < _END_SHARE else [0, 1, 2]
        return image[order[:: rng.choice((-1, 1))]], priors, labels

    def _scanned(self, composition: Array, thin: bool, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The slices and the grey levels that :func:`fine_input` would give of a scan in a random sequence."""
        sequence = varied_sequence(thin, rng)
        (signals,), readout = varied_signals(sequence, rng), varied_readout(sequence, rng)
        water, fat = water_and_fat(composition, signals)
        coil, suppression = smooth_fields(2, FINE_PATCH, rng)
        gradient = rng.normal(0, 0.16, 2) @ np.stack(np.meshgrid(*[np.linspace(-1, 1, FINE_PATCH)] * 2)).swapaxes(0, 1)
        sensitivity = np.exp(0.05 * coil + gradient.astype(np.float32) + np.float32(rng.normal(0, _LOCAL_GAIN)))
        water *= sensitivity
        fat *= sensitivity * np.exp(np.float32(rng.uniform(0, 0.3) * (sequence.fat_signal < 0.5)) * suppression)

        pixel_mm = rng.uniform(0.45, 0.8) if rng.random() < 0.45 else FINE_PIXEL_MM
        resolution_mm = np.maximum(readout.resolution_mm, pixel_mm)
        image = read_out(water, fat, FINE_PIXEL_MM, replace(readout, resolution_mm=tuple(resolution_mm)), rng)

        sample = water_and_fat(self.whole_field, signals).sum(axis=0)
        air, bright = intensity_window(np.hypot(sample, readout.noise * readout.noise_floor).ravel())
        # The coil may see the joint much better or worse than the rest, and noise alone brightens a scan.
        bright = float(np.hypot(bright * np.exp(rng.normal(0, _JOINT_GAIN)), 2 * readout.noise + air))
        image = windowed(image, air, bright)
        samples = [
            _noisy(water_and_fat(group, signals).sum(axis=0).ravel(), readout, rng) for group in self.group_samples
        ]
        levels = windowed(grey_levels(samples), air, bright) * rng.normal(1, LEVEL_ERROR, LEVEL_COUNT).astype(
            np.float32
        )
        if pixel_mm > FINE_PIXEL_MM:
            pixels = round(FINE_PATCH * FINE_PIXEL_MM / pixel_mm)
            there_and_back = interpolation(pixels, FINE_PATCH) @ interpolation(FINE_PATCH, pixels)
            image = there_and_back @ image @ there_and_back.T
        if rng.random() < 0.5:
            curve = random_curve(rng.uniform(0, 0.3), rng)
            image, levels = curve(image), curve(levels)
        return refiltered(image, rng) if rng.random() < 0.5 else image, levels

    def _priors(self, grid: Grid, rng: np.random.Generator) -> Floats:
        """Like the coarse network's result: the expected labels, moved, warped and blurred."""
        error_mm = rng.choice(_PRIOR_ERRORS_MM)
        pixels = np.indices((1, _PRIOR_SIZE, _PRIOR_SIZE), np.float32)[:, 0] * 2 + 0.5
        pixels[0] = rng.normal(0, 0.15)
        errors = error_mm * (rng.standard_normal((3, 1, 1)) + smooth_fields(3, _PRIOR_SIZE, rng))
        points = transform_points(grid.affine, pixels.reshape(3, -1).T) + errors.reshape(3, -1).T
        voxels = np.rint(points - KNEE_GRID.affine[:3, 3]).astype(np.intp)  # its voxels are 1 mm
        labels = self.expected.take(np.ravel_multi_index(tuple(voxels.T), KNEE_GRID.shape, mode="clip"))
        masks = labels.reshape(_PRIOR_SIZE, _PRIOR_SIZE) == np.array(list(Tissue), np.uint8)[:, None, None]
        blur = smoothing(_PRIOR_SIZE, rng.choice((0.9, 1.3, 1.9)))
        return spoilt_priors(blur @ masks.astype(np.float32) @ blur.T, rng)


def _rough_sample(stacks: list[_Stack], group: tuple[Tissue, ...], rng: np.random.Generator) -> Array:
    """The composition of voxels at and beside these tissues, as a rough label of them would pick."""
    parts = []
    for stack in stacks:
        voxels = np.argwhere(np.isin(stack.labels, group))
        if len(voxels):
            voxels = rng.choice(voxels, _SAMPLES_PER_STACK)
            voxels[:, 1:] += np.rint(rng.normal(0, _ROUGHNESS_PIXELS, (len(voxels), 2))).astype(int)
            index, row, column = np.clip(voxels, 0, np.subtract(_STACK_SHAPE, 1)).T
            parts.append(stack.composition[index, :, row, column])
    amounts = np.concatenate([np.empty((0, MATERIAL_COUNT), np.uint8), *parts])
    return np.ascontiguousarray(amounts.T[None, :, None])


def _noisy(signal: Floats, readout: Readout, rng: np.random.Generator) -> Floats:
    """Single voxels from all over a knee, each with its own noise and coil sensitivity."""
    real, imaginary, coil = rng.standard_normal((3, len(signal)), np.float32)
    real = signal * np.exp(rng.uniform(0.3, 1) * _LOCAL_GAIN * coil) + readout.noise * real
    return np.asarray(np.sqrt(real**2 + readout.noise**2 * (imaginary**2 + readout.noise_floor**2)))


def _expected_labels(knee: Knee, rng: np.random.Generator) -> Array:
    """Cartilage of a random thickness wherever the intact knee has any, so that priors say nothing of loss."""
    thickness = rng.uniform(1.6, 2.8) * np.exp(0.25 * smooth_noise(KNEE_GRID, 25.0, rng))
    labels = (knee.meniscus.array < 0) * np.uint8(Tissue.MENISCUS)
    for tissue, bone in knee.bones.items():
        np.putmask(labels, (bone.distance.array < thickness) & (bone.thickness.array > 0.5), CARTILAGE_OF[tissue])
    for tissue, bone in knee.bones.items():
        np.putmask(labels, bone.distance.array < 0, tissue)
    return labels


def _stack(phantom: Phantom, centre: Floats, rng: np.random.Generator) -> _Stack:
    """Slices through ``centre``, with their axes in the order that an upright scan has."""
    thin = rng.random() < THIN_SHARE
    step_mm = rng.uniform(1.0, 2.0) if thin else rng.uniform(2, 5)
    excited_mm = rng.uniform(0.6, step_mm) if thin else step_mm * rng.uniform(0.75, 1)
    slice_axis = int(rng.choice(3, p=PLANE_SHARES))
    axes = np.eye(3)[:, [slice_axis, *np.delete(range(3), slice_axis)]] * (step_mm, FINE_PIXEL_MM, FINE_PIXEL_MM)
    linear = random_pose(SIDES[rng.integers(2)], rng.uniform(1, 2.8), rng)[:3, :3] @ axes
    grid = Grid(_STACK_SHAPE, affine_from(linear, centre - linear @ np.subtract(_STACK_SHAPE, 1) / 2))
    composition, labels = render(phantom, random_microstructure(rng, extreme=True), grid, excited_mm)

    inner = labels[1:-1]
    bone = np.isin(inner, BONES)
    middle = np.zeros_like(bone)
    middle[:, _STACK_SHAPE[1] // 2, _STACK_SHAPE[2] // 2] = True
    places = [np.isin(inner, list(CARTILAGE_OF.values())), middle, bone != np.roll(bone, 1, 2), np.ones_like(bone)]
    centres = random_centres(places, (0.5, 0.35, 0.12, 0.03), rng) + np.array([1, 0, 0])
    return _Stack(grid, composition, labels, centres, thin, sagittal=slice_axis == 0)
