"""Two clicks on a scan to labels on its grid."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike

from chondra.arrays import Floats
from chondra.errors import InputError, concerning, one_of
from chondra.io.options import Reading
from chondra.io.output import check_output
from chondra.io.pictures import is_picture, read_picture
from chondra.io.scans import read_scan
from chondra.io.volumes import check_volume_name, write_volume
from chondra.segmentation.asm.curves import filled
from chondra.segmentation.asm.landmarks import Outline
from chondra.segmentation.asm.model import AsmModel, SliceFitter, built_in_asm, load_asm
from chondra.segmentation.asm.section import Section, sagittal
from chondra.segmentation.options import Preset
from chondra.tissues import Tissue
from chondra.volume import LabelMap, Volume, transform_points

_CLOSEST_MM = 15.0
_FARTHEST_MM = 110.0


_LEAST_AREA_SHARE = 0.25  # of the clicked band; past a condyle's side, only scraps are found


@dataclass(frozen=True)
class Contour:
    """``landmarks`` is (slices, 42, 3), in the scan's voxel indices; the clicked slice comes first."""

    labels: LabelMap
    landmarks: Floats
    converged: bool


class Contourer:
    """A scan and a model, kept ready: after the first fit on a slice, others take milliseconds."""

    def __init__(self, scan: Volume, model: AsmModel | None = None, preset: Preset | None = None) -> None:
        self._scan, self._ordered, self._model = scan, sagittal(scan), model or built_in_asm()
        self._preset: Preset = one_of(preset or self._model.preset, get_args(Preset), "preset")
        self._fitter: tuple[int, SliceFitter] | None = None

    def __call__(self, ends: ArrayLike, *, propagate: bool = False) -> Contour:
        """``ends`` are two zero-based voxel indices in the file's order: the ends of the bone-side edge."""
        clicks, index = self._checked(np.asarray(ends, float))
        if self._fitter is None or self._fitter[0] != index:
            self._fitter = index, SliceFitter(Section.of(self._ordered, index), self._model, self._preset)
        section, fit = self._fitter[1](clicks)
        found = {index: (section, fit.outline)}
        if propagate and fit.converged:
            for step in (-1, 1):
                found |= self._followed(section, fit.outline, index, step)
        labels = LabelMap(np.zeros(self._ordered.array.shape, np.uint8), self._ordered.affine)
        for number, (section, outline) in found.items():
            polygon = labels.grid.indices(section.to_patient(outline.polygon))[:, 1:] @ (1, 1j)
            labels.array[number][filled(polygon, labels.array.shape[1:])] = Tissue.FEMORAL_CARTILAGE
        landmarks = [
            self._scan.grid.indices(section.to_patient(outline.landmarks)) for section, outline in found.values()
        ]
        return Contour(
            LabelMap(labels.reordered_like(self._scan.affine).array, self._scan.affine),
            np.array(landmarks),
            fit.converged,
        )

    def _checked(self, ends: Floats) -> tuple[Floats, int]:
        if ends.shape != (2, 3):
            raise InputError("two clicks of three indices each are needed; give them as I,J,K I,J,K")
        clicks = transform_points(self._scan.affine, ends)
        if not self._scan.grid.contains(clicks).all():
            size = " x ".join(map(str, self._scan.array.shape))
            raise InputError(f"a click is outside its {size} voxels; give zero-based indices in the file's order")
        first, second = np.rint(self._ordered.grid.indices(clicks)[:, 0]).astype(int).tolist()
        if first != second:
            raise InputError("the clicks are on different sagittal slices; put both on one")
        apart = float(np.linalg.norm(clicks[0] - clicks[1]))
        if not _CLOSEST_MM <= apart <= _FARTHEST_MM:
            cause = "close together" if apart < _CLOSEST_MM else "far apart"
            raise InputError(
                f"the clicks are too {cause} ({apart:.0f} mm); click the two ends of the femoral cartilage"
            )
        return clicks, first

    def _followed(self, start: Section, outline: Outline, index: int, step: int) -> dict[int, tuple[Section, Outline]]:
        found, least = {}, _LEAST_AREA_SHARE * _area(outline)
        mirrored = start.grid.affine[:3, 1] @ self._ordered.affine[:3, 1] < 0
        for number in range(index + step, self._ordered.array.shape[0] if step > 0 else -1, step):
            if np.ptp(self._ordered.array[number]) == 0:
                break
            section = Section.of(self._ordered, number)
            section = section.mirrored if mirrored else section
            fit = self._model.tracer(section).follow(outline)
            if not fit.converged or _area(fit.outline) < least:
                break
            outline = fit.outline
            found[number] = section, outline
        return found


def _area(outline: Outline) -> float:
    corners = outline.polygon
    return float(abs((corners.conj() * np.roll(corners, 1)).imag.sum()) / 2)


def contour(
    scan: str | Path,
    ends: ArrayLike,
    output: str | Path | None = None,
    *,
    model: str | Path | None = None,
    preset: Preset | None = None,
    propagate: bool = False,
    landmarks: str | Path | None = None,
    pixel_mm: float | None = None,
    **reading: Unpack[Reading],
) -> Contour:
    """Femoral cartilage on one sagittal slice, from two clicks; with ``propagate``, on its neighbours too.

    Look at the result's ``converged``: the outputs are written either way.
    """
    scan = Path(scan)
    if output is not None:
        check_volume_name(Path(output))
    for path in filter(None, (output, landmarks)):
        check_output(Path(path), [scan])
    volume = read_picture(scan, pixel_mm) if is_picture(scan) else read_scan(scan, **reading)
    loaded = None if model is None else load_asm(model)
    with concerning(scan):
        result = Contourer(volume, loaded, preset)(ends, propagate=propagate)
    if output is not None:
        write_volume(result.labels, output)
    if landmarks is not None:
        import pandas as pd

        from chondra.io.tables import write_table

        table = pd.DataFrame(result.landmarks.reshape(-1, 3).round(3), columns=["x", "y", "z"])
        table.insert(0, "landmark", np.arange(len(table)) % result.landmarks.shape[1])
        write_table(table, Path(landmarks))
    return result
