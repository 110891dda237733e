"""DICOM Segmentation objects. They carry the patient's identity, as the standard requires."""

from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from chondra import __version__
from chondra.io.dicom.series import Series
from chondra.io.output import atomic
from chondra.tissues import CARTILAGE_OF, COLOURS, Origin, Tissue
from chondra.volume import LabelMap
from chondra.work import no_header_warnings

_BONES = {Tissue.FEMUR: codes.SCT.Femur, Tissue.TIBIA: codes.SCT.Tibia, Tissue.PATELLA: codes.SCT.Patella}
_CARTILAGE = Code("309312004", "SCT", "Cartilage")
_MENISCUS = Code("74135004", "SCT", "Meniscus structure of joint")
# Required, though they may be empty; anonymisers often remove them.
_MAY_BE_EMPTY = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"
_ALGORITHM_TYPES: dict[Origin, str] = {"automatic": "AUTOMATIC", "corrected": "SEMIAUTOMATIC", "manual": "MANUAL"}
_SERIES_NUMBER = 900  # after any that the scanner gave


def write_dicom_seg(labels: LabelMap, series: Series, path: Path, origin: Origin) -> None:
    """``labels`` are on the grid of ``series``, indexed (column, row, slice), and not empty."""
    with no_header_warnings, atomic(path) as scratch:
        _segmentation(labels, _source_images(series), origin).save_as(scratch)


def _source_images(series: Series) -> list[Dataset]:
    sources = list({id(frame.header): frame.header for frame in series.echoes[min(series.echoes)]}.values())
    for source in sources:
        for keyword in _MAY_BE_EMPTY.split():
            source.setdefault(keyword, "")
    if not all(source.get("FrameOfReferenceUID") for source in sources):
        frame_of_reference = hd.UID()
        for source in sources:
            source.FrameOfReferenceUID = frame_of_reference
    return sources


def _segmentation(labels: LabelMap, sources: list[Dataset], origin: Origin) -> hd.seg.Segmentation:
    tissues = labels.tissues()
    numbers = np.zeros(len(Tissue) + 1, np.uint8)  # segments are numbered from one, with no gaps
    numbers[tissues] = range(1, len(tissues) + 1)
    return hd.seg.Segmentation(
        source_images=sources,
        pixel_array=hd.Volume(numbers[labels.array.T], labels.affine[:, [2, 1, 0, 3]], "PATIENT"),
        segmentation_type="BINARY",
        segment_descriptions=[_described(tissue, number, origin) for number, tissue in enumerate(tissues, 1)],
        series_instance_uid=hd.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="chondra",
        manufacturer_model_name="chondra",
        software_versions=__version__,
        device_serial_number="0",
        series_description=f"Knee segmentation, {origin} (research use)",
    )


def _described(tissue: Tissue, number: int, origin: Origin) -> hd.seg.SegmentDescription:
    under = next((_BONES[bone] for bone, cartilage in CARTILAGE_OF.items() if cartilage is tissue), None)
    algorithm = hd.AlgorithmIdentificationSequence("chondra", codes.cid7162.ArtificialIntelligence, __version__)
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=tissue.words,
        segmented_property_category=codes.SCT.Tissue if under else codes.SCT.AnatomicalStructure,
        segmented_property_type=_CARTILAGE if under else _BONES.get(tissue, _MENISCUS),
        algorithm_type=_ALGORITHM_TYPES[origin],
        algorithm_identification=None if origin == "manual" else algorithm,
        anatomic_regions=[under or codes.SCT.Knee],
        display_color=hd.color.CIELabColor.from_rgb(*COLOURS[tissue]),
    )
