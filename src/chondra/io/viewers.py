"""Names and colours of the labels for 3D Slicer and ITK-SNAP."""

import re
from pathlib import Path

from chondra.arrays import Array
from chondra.io.output import write_text
from chondra.tissues import COLOURS, Tissue
from chondra.volume import bounding_box


def slicer_fields(labels: Array) -> dict[str, str]:
    """The header fields that make a NRRD a Slicer segmentation."""
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    boxes = {tissue: bounding_box(labels == tissue.value) for tissue in Tissue}
    for number, tissue in enumerate(tissue for tissue, box in boxes.items() if box[0].stop):
        segment = {
            "ID": tissue.key,
            "Name": tissue.words,
            "LabelValue": str(tissue.value),
            "Layer": "0",
            "Color": " ".join(f"{part / 255:.4f}" for part in COLOURS[tissue]),
            "Extent": " ".join(f"{part.start} {part.stop - 1}" for part in boxes[tissue]),
        }
        fields |= {f"Segment{number}_{key}": value for key, value in segment.items()}
    return fields


def slicer_segments(fields: dict[str, str]) -> dict[tuple[int, int], str]:
    """The name of each (layer, value) in a Slicer segmentation's header."""
    segments = {}
    for key, name in fields.items():
        if found := re.fullmatch(r"Segment(\d+)_Name", key):
            number = found[1]
            # Before segments could share a layer, each had its own and the value one.
            layer = int(fields.get(f"Segment{number}_Layer", number))
            segments[layer, int(fields.get(f"Segment{number}_LabelValue", 1))] = name
    return segments


def write_itk_snap_labels(path: Path) -> None:
    """Columns: value, red, green, blue, opacity, shown in 2D, shown in 3D, name."""
    rows = [f'{tissue.value} {" ".join(map(str, COLOURS[tissue]))} 1 1 1 "{tissue.words}"\n' for tissue in Tissue]
    write_text("".join(['0 0 0 0 0 0 0 "Clear Label"\n', *rows]), path)
