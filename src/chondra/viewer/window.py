"""A napari window on one scan."""

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from chondra.errors import InputError
from chondra.io.options import NiftiTransform, ReadOptions
from chondra.io.sources import AnyPath, LabelSource, ScanSource


def view(
    scan: ScanSource,
    labels: LabelSource | None = None,
    *,
    corrections: AnyPath | None = None,
    model: AnyPath | None = None,
    series: str | None = None,
    orientation: str | None = None,
    spacing: Sequence[float] | None = None,
    nifti_transform: NiftiTransform | None = None,
) -> None:
    """Look at a scan and correct its labels in napari, until the window is closed.

    Parameters
    ----------
    scan : path or Volume
        A volume file, or DICOM.
    labels : path or LabelMap, optional
        Labels to start from, on the scan's grid. They are never overwritten. If the scan already has a correction,
        that is opened in their place.
    corrections : path, optional
        The folder into which labels are saved, with a copy of the scan. By default it is that of the study to which
        ``labels`` belong, or else ``./corrections``.
    model : path, optional
        The model behind the Segment button. By default, the built-in network.
    series : str, optional
        The DICOM series to show, as :func:`info` names it.
    orientation : str, optional
        Where the array's axes really point, such as ``"PIL"``, if the header is wrong.
    spacing : sequence of 3 floats, optional
        The true voxel size in mm, if the header is wrong.
    nifti_transform : {"sform", "qform"}, optional
        Which to trust if a NIfTI scan's two transforms disagree.

    Raises
    ------
    InputError
        If napari or a display is missing, or the labels are not on the scan's grid.

    Examples
    --------
    >>> import chondra
    >>> chondra.view("knee.nii.gz", "study/knee/labels.nii.gz")  # doctest: +SKIP
    """
    options = ReadOptions(series=series, orientation=orientation, spacing=spacing, nifti_transform=nifti_transform)
    if not find_spec("napari"):
        raise InputError("the viewer needs napari; install chondra with its 'view' extra")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise InputError("there is no display for the viewer; run it on a desktop")
    from chondra.viewer.session import Session

    session = Session(scan, labels, corrections, model, options)

    import napari

    from chondra.viewer.panel import Panel

    viewer = napari.Viewer(title="chondra")
    panel = Panel(viewer)
    panel.open(session)
    viewer.window.add_dock_widget(panel, name="chondra")
    napari.run()
