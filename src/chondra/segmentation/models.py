"""Opening a trained model of any automatic method."""

from pathlib import Path

from chondra.errors import InputError
from chondra.io.archive import read_archive
from chondra.io.sources import AnyPath
from chondra.segmentation.network.model import NetworkModel, built_in_model
from chondra.segmentation.segmenter import Model


def load_model(path: AnyPath | None = None) -> Model:
    """Open a model that labels whole knees.

    Parameters
    ----------
    path : path, optional
        A network or patchcut model that :func:`chondra.train` wrote. By default, the built-in network.

    Returns
    -------
    Model
        Its ``segment(volume)`` gives a :class:`LabelMap`, and ``save(path)`` writes it to a file.

    Examples
    --------
    >>> import chondra
    >>> model = chondra.load_model()
    >>> len(model.tissues)
    7
    """
    if path is None:
        return built_in_model()
    archive = read_archive(Path(path))
    with archive.decoding(Path(path)):
        if archive.method == "patchcut":
            from chondra.segmentation.patchcut.model import PatchcutModel  # slow to import, and seldom needed

            return PatchcutModel.from_archive(archive)
        if archive.method == "network":
            return NetworkModel.from_archive(archive)
    raise InputError(f"is a model for {archive.method}; give a patchcut or network model", path)
