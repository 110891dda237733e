"""Labels in other programs' formats."""

from pathlib import Path

from chondra.errors import InputError
from chondra.io.labels import is_croppable, read_labels
from chondra.io.output import check_output
from chondra.io.scans import Acquisition, read_acquisition
from chondra.io.schemes import Scheme
from chondra.io.viewers import write_itk_snap_labels
from chondra.io.volumes import write_volume
from chondra.volume import LabelMap


def export(
    labels: str | Path,
    output: str | Path,
    *,
    scan: str | Path | None = None,
    series: str | None = None,
    label_scheme: Scheme | None = None,
) -> None:
    """By the name of ``output``: ``.seg.nrrd`` for 3D Slicer, ``.txt`` for ITK-SNAP's names and colours, or any volume.

    ``.dcm`` is a DICOM SEG of the DICOM ``scan``, and carries that scan's patient identity.
    """
    output, found = Path(output), read_labels(labels, label_scheme)
    check_output(output, [Path(labels)])
    if output.suffix.lower() == ".txt":
        write_itk_snap_labels(output)
    elif output.suffix.lower() != ".dcm":
        write_volume(found, output)
    elif scan is None:
        raise InputError("a DICOM SEG refers to its source images; give them with --scan", output)
    else:
        source = read_acquisition(Path(scan), {"series": series})
        if (placed := found.on_grid(source.stored.grid, cropped=is_croppable(labels))) is None:
            raise InputError(f"is not on the grid of {scan}; give the scan that was segmented", labels)
        write_seg(placed, source, output)


def write_seg(labels: LabelMap, source: Acquisition, path: Path) -> None:
    from chondra.io.dicom.seg import write_dicom_seg

    if source.series is None or not labels.array.any():
        raise InputError(f"{path.name}: a DICOM SEG needs a DICOM scan and some labels; choose another format")
    check_output(path, {f.file for frames in source.series.echoes.values() for f in frames if isinstance(f.file, Path)})
    write_dicom_seg(labels, source.series, path)
