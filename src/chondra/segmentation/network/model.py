"""A trained pair of networks, and segmentation with it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from chondra.arrays import Array, Floats
from chondra.compiled import compiled
from chondra.io.archive import PACKAGE_DATA, Archive, read_archive, write_archive
from chondra.sampling.trilinear import cell, sample
from chondra.segmentation.intensity import with_signal
from chondra.segmentation.models import Model
from chondra.segmentation.network.inputs import SIZE_MULTIPLE, Slices, fine_input
from chondra.segmentation.network.runtime import Network
from chondra.segmentation.survey import Coarse, Sighting
from chondra.segmentation.tidy import tidied
from chondra.tissues import BONES, CARTILAGE_OF, Tissue
from chondra.volume import THICK_SLICE_MM, LabelMap, Volume, bounding_box, transform_points
from chondra.work import core_count, in_threads

BUILT_IN_PATH = PACKAGE_DATA / "network.zip"
_LIKELY = 25  # of 255
_POSSIBLE, _REACH_VOXELS = 0.05, 5
_CONTEXT = 8  # prior pixels


@dataclass(frozen=True)
class NetworkModel(Model):
    """``tissues`` are those that the model reports.

    ``specialists`` replace ``fine`` on some scans: ``bright_fat`` ones, and fat-suppressed ``thin_slices``.
    """

    coarse: bytes  # ONNX graphs
    fine: bytes
    tissues: tuple[Tissue, ...]
    provenance: dict[str, Any]
    specialists: dict[str, bytes] = field(default_factory=dict)

    def locator(self) -> Coarse:
        return Network(self.coarse, core_count())

    def draw(self, knee: Sighting) -> Array:
        image, slices = knee.image, fine_input(knee.image, knee.probabilities)
        labels = np.zeros(image.array.shape, np.uint8)
        in_threads(partial(_draw, slices, Network(self.fine_for(knee), 1), image, labels), range(len(slices.images)))
        _confine(labels, knee)
        labels *= with_signal(image.with_array(image.array[::3, ::3]), image.grid)
        labels = tidied(LabelMap(labels, image.affine)).array
        for tissue in set(Tissue) - set(self.tissues):
            labels[labels == tissue] = 0
        return labels

    def fine_for(self, knee: Sighting) -> bytes:
        image, labels = knee.image, knee.labels
        bone, cartilage = (
            sample(image, transform_points(labels.affine, np.argwhere(np.isin(labels.array, tissues))))
            for tissues in (BONES, list(CARTILAGE_OF.values()))
        )
        if cartilage.size and bone.mean() > cartilage.mean():
            return self.specialists.get("bright_fat", self.fine)
        return self.specialists.get("thin_slices", self.fine) if image.spacing.max() <= THICK_SLICE_MM else self.fine

    def save(self, path: str | Path) -> None:
        settings = {"tissues": [tissue.key for tissue in self.tissues]}
        graphs = {"coarse.onnx": self.coarse, "fine.onnx": self.fine}
        graphs |= {f"{name}.onnx": graph for name, graph in self.specialists.items()}
        write_archive(Archive("network", settings, self.provenance, files=graphs), Path(path))

    @classmethod
    def from_archive(cls, archive: Archive) -> NetworkModel:
        tissues = tuple(Tissue[key.upper()] for key in archive.settings["tissues"])
        graphs = {name.removesuffix(".onnx"): graph for name, graph in archive.files.items()}
        return cls(graphs.pop("coarse"), graphs.pop("fine"), tissues, archive.provenance, graphs)


@cache
def built_in_model() -> NetworkModel:
    return NetworkModel.from_archive(read_archive(BUILT_IN_PATH))


def _confine(labels: Array, knee: Sighting) -> None:
    """The fine network sees little at a time: away from the joint, it can take a ligament for cartilage."""
    rough = knee.labels
    for tissue in set(Tissue) - set(BONES):
        near = ndimage.maximum_filter(knee.probabilities[tissue - 1].array > _POSSIBLE, _REACH_VOXELS)
        box = bounding_box(labels == tissue.value)
        found = np.nonzero(labels[box] == tissue.value)
        places = rough.grid.indices(transform_points(knee.image.grid.cropped(box).affine, np.column_stack(found)))
        cells = tuple(np.clip(np.rint(places).astype(int), 0, np.subtract(near.shape, 1)).T)
        labels[box][found] = np.where(near[cells], tissue, rough.array[cells])


def _draw(slices: Slices, network: Network, image: Volume, labels: Array, index: int) -> None:
    """Run the fine network on the part of one slice that holds the knee, and write into ``labels``."""
    likely = slices.priors[index].max(axis=0) > _LIKELY
    if not likely.any():
        return
    box = bounding_box(likely[None], _CONTEXT)[1:]
    half = [_widened(part, size) for part, size in zip(box, likely.shape, strict=True)]
    full = [slice(2 * part.start, 2 * part.stop) for part in half]
    priors = slices.priors[index, :, half[0], half[1]].astype(np.float32) / 255
    logits = network(slices.with_neighbours(index, *full)[None], priors[None])[0]

    to_fine = np.linalg.inv(slices.grid.affine) @ image.affine
    native, places = [], []
    for axis, part in zip(np.delete(range(3), slices.axis), full, strict=True):
        positions = to_fine[axis, 3] + to_fine[axis, axis] * np.arange(labels.shape[axis]) - part.start
        covered = np.flatnonzero((positions > -1) & (positions < part.stop - part.start))
        native.append(slice(covered[0], covered[-1] + 1))
        places.append(positions[covered])
    plane = np.moveaxis(labels, slices.axis, 0)[index - round(to_fine[slices.axis, 3])]
    _write_best(logits, places[0], places[1], plane[native[0], native[1]])


@compiled
def _write_best(logits: Floats, rows: Floats, columns: Floats, out: Array) -> None:
    """The class with the highest interpolated logit. Among four pixels that agree, none need be interpolated."""
    top, winners = logits[0].copy(), np.zeros(logits.shape[1:], np.uint8)
    for value in range(1, len(logits)):
        for y in range(top.shape[0]):
            for x in range(top.shape[1]):
                winners[y, x] = value if logits[value, y, x] > top[y, x] else winners[y, x]
                top[y, x] = max(top[y, x], logits[value, y, x])
    for row in range(len(rows)):
        j, j2, u = cell(rows[row], top.shape[0])
        for column in range(len(columns)):
            k, k2, v = cell(columns[column], top.shape[1])
            winner, best = winners[j, k], -np.inf
            if not winner == winners[j, k2] == winners[j2, k] == winners[j2, k2]:
                for value in range(len(logits)):
                    upper = logits[value, j, k] * (1 - v) + logits[value, j, k2] * v
                    score = upper * (1 - u) + (logits[value, j2, k] * (1 - v) + logits[value, j2, k2] * v) * u
                    if score > best:
                        winner, best = np.uint8(value), score
            out[row, column] = winner


def _widened(part: slice, size: int) -> slice:
    length = part.stop - part.start
    length += -length % (SIZE_MULTIPLE // 2)
    start = min(part.start, size - length)
    return slice(start, start + length)
