import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicoms import enhanced, save, slices_of
from phantoms import same_voxels
from pydicom import uid
from pydicom.fileset import FileSet
from scipy.spatial.transform import Rotation

import chondra
from chondra import InputError, Volume
from chondra.io.scans import read_acquisition
from chondra.volume import affine_from


@pytest.fixture
def scan(knee):
    """Oblique, with pixels that are not square and gaps between its slices."""
    small = knee.scan.array[::4, ::5, ::4]
    tilt = affine_from(Rotation.from_rotvec((5, -9, 12), degrees=True).as_matrix())
    return Volume(small, tilt @ knee.scan.affine @ np.diag([4, 5, 4, 1]))


def test_a_series_reads_from_its_folder_a_parent_one_file_or_a_zip(scan, tmp_path):
    folder = save(slices_of(scan), tmp_path / "exam" / "séries 1")
    (folder / "notes.txt").write_text("stray")
    zipped = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "exam")
    for path in (folder, folder.parent, folder / "IM3", zipped):
        assert same_voxels(scan, chondra.read_scan(path))


def test_dicomdir(scan, tmp_path):
    files = FileSet()
    for one in slices_of(scan, StudyDate="20200101", StudyTime="1200", StudyID="1"):
        files.add(one)
    files.write(tmp_path)
    assert same_voxels(scan, chondra.read_scan(tmp_path / "DICOMDIR"))


def test_enhanced_multi_frame(scan, tmp_path):
    assert same_voxels(scan, chondra.read_scan(save([enhanced(scan)], tmp_path)))


def test_rle_and_rescale_slope(scan, tmp_path):
    slices = slices_of(scan, RescaleSlope=2, RescaleIntercept=-5)
    for one in slices:
        one.compress(uid.RLELossless)
    assert same_voxels(scan.with_array(scan.array * 2.0 - 5), chondra.read_scan(save(slices, tmp_path)))


def test_big_endian(scan, tmp_path):
    slices = slices_of(scan)
    for one in slices:
        one.PixelData = one.pixel_array.astype(">u2").tobytes()
        one.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    assert same_voxels(scan, chondra.read_scan(save(slices, tmp_path)))


def recompress(dataset, codec, scratch):
    """ITK encodes the pixels; the header stays the data set's own."""
    writer = sitk.ImageFileWriter()
    writer.SetFileName(str(scratch))
    writer.SetUseCompression(True)
    writer.SetCompressor(codec)
    writer.Execute(sitk.GetImageFromArray(dataset.pixel_array))
    packed = pydicom.dcmread(scratch)
    assert packed.file_meta.TransferSyntaxUID.is_compressed
    dataset["PixelData"], dataset.file_meta.TransferSyntaxUID = packed["PixelData"], packed.file_meta.TransferSyntaxUID
    return dataset


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_lossless_jpeg(scan, tmp_path, codec):
    slices = [recompress(one, codec, tmp_path / "scratch.dcm") for one in slices_of(scan)]
    assert same_voxels(scan, chondra.read_scan(save(slices, tmp_path / "exam")))


@pytest.mark.parametrize("one_series", [True, False])
def test_echoes_in_one_series_or_across_series(scan, tmp_path, one_series):
    shared = {"SeriesInstanceUID": uid.generate_uid()} if one_series else {}
    for time in (20, 10):
        save(slices_of(scan.with_array(scan.array // time), EchoTime=time, **shared), tmp_path)
    echoes = chondra.read_echoes(tmp_path)
    assert list(echoes) == [10, 20]
    assert same_voxels(scan.with_array(scan.array // 20), echoes[20])


def test_an_exam_gives_its_best_scan_and_series_overrides(scan, tmp_path, run, caplog):
    thick = Volume(scan.array[:, :, ::2], scan.affine @ np.diag([1, 1, 2, 1]))
    save(slices_of(thick, SeriesNumber=2), tmp_path)
    save(slices_of(scan, SeriesNumber=3), tmp_path)
    other = scan.with_array(scan.array // 2)
    save(slices_of(other, SeriesNumber=1, SeriesDescription="3-plane localizer", FlipAngle=5), tmp_path)
    save(slices_of(other, SeriesNumber=4, ImageType=["ORIGINAL", "PRIMARY", "P"]), tmp_path)
    save(slices_of(other, SeriesNumber=5, ImageType=["DERIVED", "SECONDARY"]), tmp_path)
    assert same_voxels(scan, chondra.read_scan(tmp_path))
    assert "series 3" in caplog.text
    assert same_voxels(thick, chondra.read_scan(tmp_path, series="2"))
    assert "phase" in run("info", tmp_path).out


def test_missing_and_doubled_slices_are_named(scan, tmp_path):
    slices = slices_of(scan)
    with pytest.raises(InputError, match=r"(missing|lacks).*IM\d"):
        chondra.read_scan(save(slices[:5] + slices[6:], tmp_path / "gap"))
    again = slices_of(scan.with_array(scan.array // 2), SeriesInstanceUID=slices[0].SeriesInstanceUID)[4]
    with pytest.raises(InputError, match=r"IM\d+ and IM\d+"):
        chondra.read_scan(save([*slices, again], tmp_path / "twice"))


def test_two_patients_are_never_mixed(scan, tmp_path):
    save(slices_of(scan), tmp_path)
    save(slices_of(scan, PatientID="other"), tmp_path)
    with pytest.raises(InputError, match="more than one patient"):
        chondra.read_scan(tmp_path)


@pytest.mark.parametrize(
    ("tags", "side"), [({"Laterality": "L"}, "left"), ({"SeriesDescription": "SAG_DESS_RIGHT"}, "right"), ({}, None)]
)
def test_side_from_tags(scan, tmp_path, tags, side):
    assert read_acquisition(save(slices_of(scan, **tags), tmp_path), {}).side == side


def test_ct_and_truncated_slices_are_refused(scan, tmp_path, refused):
    output = tmp_path / "labels.nii.gz"
    assert "CT" in refused("segment", save(slices_of(scan, Modality="CT"), tmp_path / "ct"), "-o", output)
    cut = save(slices_of(scan), tmp_path / "cut") / "IM4"
    cut.write_bytes(cut.read_bytes()[:-900])
    assert "IM4" in refused("segment", cut.parent, "-o", output)
    assert not output.exists()


@pytest.mark.parametrize("name", ["dess_dicom", "multi_echo_dicom"])
def test_real_exams_survive_shuffling_recompression_and_zipping(data, tmp_path, name):
    slices = [pydicom.dcmread(path) for path in (data / name).iterdir()]
    for index in range(0, len(slices), 4):
        one = pydicom.Dataset()
        for element in slices[index]:
            one.add(pydicom.DataElement(element.tag, element.VR, element.value))
        one.file_meta = slices[index].file_meta
        pixels = slices[index].pixel_array
        one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        one.PixelData = pixels.astype(pixels.dtype.newbyteorder("<")).tobytes()
        slices[index] = recompress(one, "JPEG", tmp_path / "scratch.dcm")
    zipped = shutil.make_archive(tmp_path / "packed", "zip", save(slices, tmp_path / "exam"))
    original, again = chondra.read_echoes(data / name), chondra.read_echoes(zipped)
    assert list(original) == list(again)
    assert all(same_voxels(original[time], again[time]) for time in original)
