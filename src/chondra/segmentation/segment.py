"""Automatic segmentation of a scan or of one slice, with any trained method."""

from collections.abc import Sequence
from pathlib import Path

from chondra.errors import concerning
from chondra.io.options import NiftiTransform, ReadOptions
from chondra.io.output import check_output
from chondra.io.scans import read_scan_or_slice
from chondra.io.sources import AnyPath, ScanSource, paths_among
from chondra.io.volumes import check_volume_name, write_volume
from chondra.segmentation.models import load_model
from chondra.segmentation.segmenter import Model
from chondra.volume import LabelMap


def segment(
    scan: ScanSource,
    output: AnyPath | None = None,
    *,
    model: AnyPath | Model | None = None,
    pixel_mm: float | None = None,
    series: str | None = None,
    orientation: str | None = None,
    spacing: Sequence[float] | None = None,
    nifti_transform: NiftiTransform | None = None,
) -> LabelMap:
    """Label the bones, the cartilage and the menisci of a knee MRI.

    Parameters
    ----------
    scan : path or Volume
        A volume file, a DICOM exam, or one sagittal slice as PNG or TIFF, with the femur at the top.
    output : path, optional
        Where to write the labels. The ending chooses the format.
    model : path or Model, optional
        A model from :func:`chondra.train`. By default, the built-in network.
    pixel_mm : float, optional
        The width of a pixel of a PNG or TIFF slice, in mm.
    series : str, optional
        The series of a DICOM exam, as :func:`chondra.info` names it. By default, the best one for cartilage.
    orientation : str, optional
        Where each of the file's axes points, such as ``"PIL"``, in place of what its header says.
    spacing : three floats, optional
        The voxel size along each of the file's axes, in mm, in place of what its header says.
    nifti_transform : {"sform", "qform"}, optional
        Which of a NIfTI header's two geometries to use, where they differ.

    Returns
    -------
    LabelMap
        A :class:`Tissue` value for each of the scan's voxels, under the scan's own header.

    Examples
    --------
    >>> import chondra
    >>> knee = chondra.simulate_knee("pd-fs", pixel_mm=0.8, severity=0)
    >>> labels = chondra.segment(knee.scan)
    >>> [tissue.key for tissue in labels.tissues()][:3]
    ['femur', 'femoral_cartilage', 'tibia']
    """
    options = ReadOptions(series=series, orientation=orientation, spacing=spacing, nifti_transform=nifti_transform)
    if output is not None:
        check_volume_name(Path(output))
        check_output(Path(output), paths_among([scan, model]))
    method = model if isinstance(model, Model) else load_model(model)
    found = read_scan_or_slice(scan, options, pixel_mm)
    with concerning(scan):
        labels = method.segment(found.scan, reorient=orientation is None)
    # Under the file's own header, so that a viewer lays them on the scan even where that header is wrong.
    labels = labels.with_affine(found.stored.affine).with_origin("automatic")
    if output is not None:
        write_volume(labels, output)
    return labels
