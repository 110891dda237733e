"""What all the cases of one run share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from chondra.io.options import AS_STORED, ReadOptions
from chondra.study.corrections import Correction
from chondra.study.inputs import Entry
from chondra.tissues import Side

Export = Literal["maps", "slicer", "dicom-seg"]


@dataclass(frozen=True)
class Settings:
    output: Path
    model: Path | None
    model_digest: str
    femoral_extent: float
    side: Side | None = None
    exports: tuple[Export, ...] = ()
    reading: ReadOptions = AS_STORED
    simulated: bool = False
    corrections: tuple[Correction, ...] = ()
    namesakes: dict[str, Entry] = field(default_factory=dict)  # the cases of this run that bear a correction's name
