"""Opening a model file of any method, and segmenting a scan with it."""

from pathlib import Path
from typing import Protocol

from chondra.errors import InputError, concerning
from chondra.io.archive import read_archive
from chondra.io.output import check_output
from chondra.io.scans import read_scan
from chondra.io.volumes import check_volume_name, write_volume
from chondra.volume import LabelMap, Volume


class Model(Protocol):
    """A trained automatic method."""

    def segment(self, scan: Volume) -> LabelMap: ...

    def save(self, path: str | Path) -> None: ...


def load_model(path: str | Path | None = None) -> Model:
    """The model in a file, or the built-in one."""
    if path is None:
        from chondra.segmentation.network.model import built_in_model

        return built_in_model()
    archive = read_archive(Path(path))
    with archive.decoding(Path(path)):
        if archive.method == "patchcut":
            from chondra.segmentation.patchcut.model import PatchcutModel

            return PatchcutModel.from_archive(archive)
        if archive.method == "network":
            from chondra.segmentation.network.model import NetworkModel

            return NetworkModel.from_archive(archive)
    raise InputError(f"{path}: is a model for {archive.method}; give a patchcut or network model")


def segment(scan: str | Path, output: str | Path | None = None, *, model: str | Path | Model | None = None) -> LabelMap:
    """Label a scan file or DICOM folder, on its own grid, and write the labels if ``output`` is given."""
    if output is not None:
        check_volume_name(Path(output))
        check_output(Path(output), [Path(scan)])
    volume = read_scan(scan)
    method = load_model(model) if model is None or isinstance(model, str | Path) else model
    with concerning(scan):
        labels = method.segment(volume)
    if output is not None:
        write_volume(labels, output)
    return labels
