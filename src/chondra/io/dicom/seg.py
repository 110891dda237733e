"""DICOM Segmentation objects. They carry the patient's identity, as the standard requires."""

import warnings
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from chondra import __version__
from chondra.io.dicom.series import Series
from chondra.io.output import atomic
from chondra.tissues import CARTILAGE_OF, COLOURS, Tissue
from chondra.volume import LabelMap

_BONES = {Tissue.FEMUR: codes.SCT.Femur, Tissue.TIBIA: codes.SCT.Tibia, Tissue.PATELLA: codes.SCT.Patella}
_CARTILAGE = Code("309312004", "SCT", "Cartilage")
_MENISCUS = Code("74135004", "SCT", "Meniscus structure of joint")
# Required, though they may be empty; anonymisers often remove them.
_MAY_BE_EMPTY = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"


def write_dicom_seg(labels: LabelMap, series: Series, path: Path) -> None:
    """``labels`` are on the grid of ``series``, indexed (column, row, slice), and not empty."""
    sources = list({id(frame.header): frame.header for frame in series.echoes[min(series.echoes)]}.values())
    for source in sources:
        for keyword in _MAY_BE_EMPTY.split():
            source.setdefault(keyword, "")
    if not all(source.get("FrameOfReferenceUID") for source in sources):
        frame_of_reference = hd.UID()
        for source in sources:
            source.FrameOfReferenceUID = frame_of_reference
    tissues, numbers = labels.tissues(), np.zeros(len(Tissue) + 1, np.uint8)
    numbers[tissues] = range(1, len(tissues) + 1)
    warnings.filterwarnings("ignore", module="highdicom")  # they quote the patient's name
    segmentation = hd.seg.Segmentation(
        source_images=sources,
        pixel_array=hd.Volume(numbers[labels.array.T], labels.affine[:, [2, 1, 0, 3]], "PATIENT"),
        segmentation_type="BINARY",
        segment_descriptions=[_described(tissue, number) for number, tissue in enumerate(tissues, 1)],
        series_instance_uid=hd.UID(),
        series_number=900,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="chondra",
        manufacturer_model_name="chondra",
        software_versions=__version__,
        device_serial_number="0",
        series_description="Knee segmentation (research use)",
    )
    with atomic(path) as scratch:
        segmentation.save_as(scratch)


def _described(tissue: Tissue, number: int) -> hd.seg.SegmentDescription:
    under = next((_BONES[bone] for bone, cartilage in CARTILAGE_OF.items() if cartilage is tissue), None)
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=tissue.words,
        segmented_property_category=codes.SCT.Tissue if under else codes.SCT.AnatomicalStructure,
        segmented_property_type=_CARTILAGE if under else _BONES.get(tissue, _MENISCUS),
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            "chondra", codes.cid7162.ArtificialIntelligence, __version__
        ),
        anatomic_regions=[under or codes.SCT.Knee],
        display_color=hd.color.CIELabColor.from_rgb(*COLOURS[tissue]),
    )
