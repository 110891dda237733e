"""Bones and cartilage from knee MRI. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chondra.errors import InputError as InputError
    from chondra.evaluation.crossval import crossval as crossval
    from chondra.evaluation.scoring import compare as compare
    from chondra.evaluation.scoring import evaluate as evaluate
    from chondra.io.labels import read_labels as read_labels
    from chondra.io.listing import info as info
    from chondra.io.scans import read_echoes as read_echoes
    from chondra.io.scans import read_scan as read_scan
    from chondra.io.volumes import write_volume as write_volume
    from chondra.morphometry.change import change as change
    from chondra.morphometry.measure import measure as measure
    from chondra.relaxometry.relax import relax as relax
    from chondra.segmentation.asm.contour import Contourer as Contourer
    from chondra.segmentation.asm.contour import contour as contour
    from chondra.segmentation.asm.model import load_asm as load_asm
    from chondra.segmentation.models import load_model as load_model
    from chondra.segmentation.models import segment as segment
    from chondra.segmentation.training import train as train
    from chondra.simulation.dataset import simulate as simulate
    from chondra.simulation.dataset import simulate_knee as simulate_knee
    from chondra.study.cohort import analyze as analyze
    from chondra.study.demo import demo as demo
    from chondra.study.export import export as export
    from chondra.tissues import Tissue as Tissue
    from chondra.viewer.window import view as view
    from chondra.volume import LabelMap as LabelMap
    from chondra.volume import Volume as Volume

# Each is imported on first use, so that a command loads only the libraries that it needs.
_PUBLIC = {
    "errors": ("InputError",),
    "evaluation.crossval": ("crossval",),
    "evaluation.scoring": ("compare", "evaluate"),
    "io.labels": ("read_labels",),
    "io.listing": ("info",),
    "io.scans": ("read_echoes", "read_scan"),
    "io.volumes": ("write_volume",),
    "morphometry.change": ("change",),
    "morphometry.measure": ("measure",),
    "relaxometry.relax": ("relax",),
    "segmentation.asm.contour": ("Contourer", "contour"),
    "segmentation.asm.model": ("load_asm",),
    "segmentation.models": ("load_model", "segment"),
    "segmentation.training": ("train",),
    "simulation.dataset": ("simulate", "simulate_knee"),
    "study.cohort": ("analyze",),
    "study.demo": ("demo",),
    "study.export": ("export",),
    "tissues": ("Tissue",),
    "viewer.window": ("view",),
    "volume": ("LabelMap", "Volume"),
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'chondra' has no attribute {name!r}")
        return getattr(import_module(f"chondra.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
