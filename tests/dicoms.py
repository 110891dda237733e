"""Volumes as DICOM, written with pydicom alone."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from scipy.spatial.transform import Rotation

from chondra.volume import Volume, affine_from

PATIENT_NAME, PATIENT_ID = "Quixote^Zebedee", "ID-5550199"
_STUDY, _FRAME = uid.generate_uid(), uid.generate_uid()


def small_scan(seed=0, shape=(20, 18, 12)):
    """Noise on an oblique sagittal grid, with pixels that are not square."""
    tilt = Rotation.from_rotvec((5, -9, 12), degrees=True).as_matrix()
    axes = tilt @ np.array([[0, 0, -6.4], [2.8, 0, 0], [0, -3.5, 0]])
    voxels = np.random.default_rng(seed).integers(100, 4000, shape).astype(np.uint16)
    return Volume(voxels, affine_from(axes, (30, -40, 50)))


def new_exam():
    """The UIDs of another exam than the usual one."""
    return {"StudyInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": uid.generate_uid()}


def slices_of(volume, **tags):
    """A data set for each index of the last axis."""
    series, directions, found = uid.generate_uid(), volume.affine[:3, :3] / volume.spacing, []
    for index in range(volume.array.shape[2]):
        one = Dataset()
        one.file_meta = FileMetaDataset()
        one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        one.set_pixel_data(np.ascontiguousarray(volume.array[:, :, index].T, np.uint16), "MONOCHROME2", 16)
        one.update(
            {
                "SOPClassUID": uid.MRImageStorage,
                "Modality": "MR",
                "PatientName": PATIENT_NAME,
                "PatientID": PATIENT_ID,
                "StudyInstanceUID": _STUDY,
                "FrameOfReferenceUID": _FRAME,
                "SeriesInstanceUID": series,
                "SeriesNumber": 1,
                "InstanceNumber": index + 1,
                "ImageType": ["ORIGINAL", "PRIMARY", "M"],
                "ImageOrientationPatient": directions[:, :2].T.ravel().round(7).tolist(),
                "ImagePositionPatient": (volume.affine @ (0, 0, index, 1))[:3].round(5).tolist(),
                "PixelSpacing": volume.spacing[[1, 0]].round(6).tolist(),
                "SliceThickness": 1,
            }
            | tags
        )
        found.append(one)
    return found


def save(datasets, folder, prefix="IM"):
    """Under shuffled names with no extension."""
    folder.mkdir(parents=True, exist_ok=True)
    first = len(list(folder.iterdir()))
    for number, one in zip(np.random.default_rng(0).permutation(len(datasets)), datasets, strict=True):
        one.save_as(folder / f"{prefix}{first + number}", enforce_file_format=True)
    return folder


def packed(datasets, archive):
    """As a .zip or a .tar.gz."""
    kind, suffix = ("zip", ".zip") if archive.suffix == ".zip" else ("gztar", ".tar.gz")
    with tempfile.TemporaryDirectory() as folder:
        shutil.make_archive(str(archive).removesuffix(suffix), kind, save(datasets, Path(folder)))
    return archive


def enhanced(volume):
    """One multi-frame data set, with its frames in reverse."""
    frames = slices_of(volume)[::-1]

    def group(**sequences):
        holder = Dataset()
        for name, tags in sequences.items():
            item = Dataset()
            item.update(tags)
            setattr(holder, name, [item])
        return holder

    whole = slices_of(volume, SOPClassUID=uid.EnhancedMRImageStorage)[0]
    whole.set_pixel_data(np.stack([frame.pixel_array for frame in frames]), "MONOCHROME2", 16)
    whole.SharedFunctionalGroupsSequence = [
        group(
            PixelMeasuresSequence={"PixelSpacing": whole.PixelSpacing},
            PlaneOrientationSequence={"ImageOrientationPatient": whole.ImageOrientationPatient},
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        group(PlanePositionSequence={"ImagePositionPatient": frame.ImagePositionPatient}) for frame in frames
    ]
    del whole.PixelSpacing, whole.ImageOrientationPatient, whole.ImagePositionPatient
    return whole
