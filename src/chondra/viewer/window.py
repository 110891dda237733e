"""A napari window on one scan."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Unpack

from chondra.errors import InputError
from chondra.io.options import Reading


def view(
    scan: str | Path,
    labels: str | Path | None = None,
    *,
    corrections: str | Path | None = None,
    model: str | Path | None = None,
    **reading: Unpack[Reading],
) -> None:
    """Look, click and correct, until the window is closed.

    Saved labels go into ``corrections``: by default, that of the study that ``labels`` belong to.
    """
    if not find_spec("napari"):
        raise InputError("the viewer needs napari; install chondra with its 'view' extra")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise InputError("there is no display for the viewer; run it on a desktop")
    from chondra.viewer.session import Session

    label_file, folder, model_file = (None if path is None else Path(path) for path in (labels, corrections, model))
    session = Session(Path(scan), label_file, folder, model_file, reading)

    import napari

    from chondra.viewer.panel import Panel

    viewer = napari.Viewer(title="chondra")
    panel = Panel(viewer)
    panel.open(session)
    viewer.window.add_dock_widget(panel, name="chondra")
    napari.run()
