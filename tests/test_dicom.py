import io
import shutil
import tarfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicoms import enhanced, new_exam, packed, save, slices_of, small_scan
from hypothesis import given
from hypothesis import strategies as st
from phantoms import same_voxels
from pydicom import uid
from pydicom.fileset import FileSet

import chondra
from chondra import InputError, LabelMap, Volume
from chondra.io.dicom.files import File
from chondra.io.dicom.frames import frames_of
from chondra.io.scans import read_acquisition
from chondra.study.inputs import find_inputs


@pytest.fixture
def scan():
    return small_scan()


def test_a_series_reads_from_its_folder_a_parent_one_file_or_an_archive(scan, tmp_path):
    folder = save(slices_of(scan), tmp_path / "exam" / "séries 1")
    (folder / "notes.txt").write_text("stray")
    zipped = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "exam")
    tarred = packed(slices_of(scan), tmp_path / "day" / "series.tar.gz")
    for path in (folder, folder.parent, folder / "IM3", zipped, tarred, tarred.parent):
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
    assert "Series 3" in caplog.text
    assert same_voxels(thick, chondra.read_scan(tmp_path, series="2"))
    assert "phase" in run("info", tmp_path).out


def test_missing_and_doubled_slices_are_named_but_the_cause_names_no_file(scan, tmp_path):
    slices = slices_of(scan)
    again = slices_of(scan.with_array(scan.array // 2), SeriesInstanceUID=slices[0].SeriesInstanceUID)[4]
    for name, faulty, words in (
        ("gap", slices[:5] + slices[6:], "image 5 and image 7"),
        ("two", [*slices, again], "dup"),
    ):
        with pytest.raises(InputError, match=r"DOE\d+ and DOE\d+") as refusal:
            chondra.read_scan(save(faulty, tmp_path / f"DOE-{name}", prefix="DOE"))
        assert words in refusal.value.cause
        assert "DOE" not in refusal.value.cause


def test_two_exams_of_one_anonymous_patient_are_never_mixed(scan, tmp_path):
    save(slices_of(scan, SeriesNumber=1), tmp_path)
    save(slices_of(small_scan(1), SeriesNumber=2, **new_exam()), tmp_path)
    with pytest.raises(InputError, match="more than one exam"):
        chondra.read_scan(tmp_path)
    assert same_voxels(small_scan(1), chondra.read_scan(tmp_path, series="2"))


def test_two_patients_are_never_mixed(scan, tmp_path):
    save(slices_of(scan), tmp_path)
    save(slices_of(scan, PatientID="other"), tmp_path)
    with pytest.raises(InputError, match="more than one patient"):
        chondra.read_scan(tmp_path)


@pytest.mark.parametrize(
    ("tags", "side"), [({"Laterality": "L"}, "left"), ({"SeriesDescription": "SAG_DESS_RIGHT"}, "right"), ({}, None)]
)
def test_side_from_tags(scan, tmp_path, tags, side):
    assert read_acquisition(save(slices_of(scan, **tags), tmp_path)).side == side


def test_ct_and_truncated_slices_are_refused(scan, tmp_path, refused):
    output = tmp_path / "labels.nii.gz"
    assert "CT" in refused("segment", save(slices_of(scan, Modality="CT"), tmp_path / "ct"), "-o", output)
    cut = save(slices_of(scan), tmp_path / "cut") / "IM4"
    cut.write_bytes(cut.read_bytes()[:-300])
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


@pytest.mark.parametrize("form", ["meta", "explicit", "implicit"])
def test_files_without_a_preamble(scan, tmp_path, form):
    for path in save(slices_of(scan), tmp_path).iterdir():
        if form == "meta":
            path.write_bytes(path.read_bytes()[132:])
        else:
            bare = pydicom.Dataset(pydicom.dcmread(path))
            pydicom.dcmwrite(path, bare, implicit_vr=form == "implicit", little_endian=True)
    assert same_voxels(scan, chondra.read_scan(tmp_path))


def typed(*values):
    return {"ImageType": ["DERIVED", "PRIMARY", *values]}


DIXON = {
    "GE": [typed("DIXON", kind) for kind in ("FAT", "OUT_PHASE", "IN_PHASE", "WATER")],
    "GE by name": [{"SeriesDescription": f"{kind}: Sag IDEAL"} for kind in ("FAT", "OutPhase", "InPhase", "WATER")],
    "Siemens": [typed("DIXON", kind, "ND") for kind in ("FAT", "OPP_PHASE", "IN_PHASE", "WATER")],
    "Siemens by name": [{"SeriesDescription": f"pd_tse_dixon_sag_{kind}"} for kind in ("F", "opp", "in", "W")],
    "Philips": [typed(kind, kind, "DERIVED") for kind in ("F", "OP", "IP", "W")],
}


@pytest.mark.parametrize("vendor", DIXON)
def test_dixon_water_is_chosen_and_in_phase_can_be(tmp_path, vendor):
    one_series = {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 5} if vendor == "Philips" else {}
    for number, tags in enumerate(DIXON[vendor]):
        save(
            slices_of(small_scan(number), **{"SeriesNumber": number + 1, "EchoTime": number + 1} | tags | one_series),
            tmp_path,
        )
    assert same_voxels(small_scan(3), chondra.read_scan(tmp_path))
    table = chondra.info(tmp_path)
    assert table["echoes"].tolist() == [1, 1, 1, 1]
    assert table["scan"].str.contains("fat suppressed").sum() == 1
    in_phase = table["series"][table["scan"].str.contains("in-phase")].item()
    assert same_voxels(small_scan(2), chondra.read_scan(tmp_path, series=in_phase))
    assert "Dixon fat images" in table["remark"].tolist()


@pytest.mark.parametrize(
    ("description", "suppressed"),
    [
        *((text, True) for text in ("SAG PD FS", "pd_tse_fs", "T2 FatSat", "PDW SPAIR", "PD fat sat", "Sag DESS")),
        *((text, False) for text in ("SAG PD no FS", "PD NON-FS", "T2 w/o fat sat", "pd_nofs", "Hoffa fat pad", "FSE")),
    ],
)
def test_fat_suppression_in_a_description(scan, tmp_path, description, suppressed):
    table = chondra.info(save(slices_of(scan, SeriesDescription=description), tmp_path))
    assert ("fat suppressed" in table["scan"][0]) == suppressed


@pytest.mark.parametrize(
    "map_tags",
    [
        {"ImageType": ["ORIGINAL", "PRIMARY", "T2 MAP", "T2", "UNSPECIFIED"], "EchoTime": 0},
        {"ImageType": ["ORIGINAL", "PRIMARY", "T2_MAP"], "EchoTime": 10},
        {"EchoTime": 0},
    ],
)
def test_the_scanners_own_map_is_not_an_echo(scan, tmp_path, map_tags):
    series = {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 8}
    for time in (10, 20):
        save(slices_of(scan.with_array(scan.array // time), EchoTime=time, **series), tmp_path)
    save(slices_of(small_scan(1), **map_tags, **series), tmp_path)
    assert list(chondra.read_echoes(tmp_path)) == [10, 20]
    assert same_voxels(scan.with_array(scan.array // 10), chondra.read_scan(tmp_path, series="8"))


@pytest.mark.parametrize(
    ("first", "second", "scans"),
    [
        ({"EchoTrainLength": 7}, {"EchoTrainLength": 15}, 2),
        ({"EchoNumbers": 1}, {"EchoNumbers": 1}, 2),
        ({"SeriesDescription": "SAG PD"}, {"SeriesDescription": "SAG T2"}, 2),
        ({"EchoNumbers": 1, "SeriesDescription": "MESE_e1"}, {"EchoNumbers": 2, "SeriesDescription": "MESE_e2"}, 1),
    ],
)
def test_separate_acquisitions_are_not_echoes(scan, tmp_path, first, second, scans):
    save(slices_of(scan, SeriesNumber=3, RepetitionTime=3000, EchoTime=30, **first), tmp_path)
    save(slices_of(scan, SeriesNumber=6, RepetitionTime=3000, EchoTime=80, **second), tmp_path)
    assert len(chondra.info(tmp_path)) == scans


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_philips_echoes_are_put_on_one_scale(scan, tmp_path, syntax):
    """The signal is the stored value over the scale slope, whatever the rescale slope."""
    for time, scale_slope, rescale_slope in ((10, 2, 1.5), (20, 8, 0.5)):
        slices = slices_of(scan.with_array(scan.array * scale_slope), EchoTime=time, RescaleSlope=rescale_slope)
        for one in slices:
            one.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", scale_slope)
            one.file_meta.TransferSyntaxUID = syntax
        save(slices, tmp_path)
    for echo in chondra.read_echoes(tmp_path).values():
        np.testing.assert_allclose(echo.array, scan.array, rtol=1e-6)
    np.testing.assert_array_equal(chondra.read_scan(tmp_path).array, scan.array * 3.0)


def test_philips_scale_slope_of_each_frame(scan, tmp_path):
    whole = enhanced(scan.with_array(scan.array * np.arange(1, 13)))
    for group, slope in zip(whole.PerFrameFunctionalGroupsSequence, range(12, 0, -1), strict=True):
        item = pydicom.Dataset()
        item.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", slope)
        group.private_block(0x2005, "Philips MR Imaging DD 005", create=True).add_new(0x0F, "SQ", [item])
    np.testing.assert_allclose(chondra.read_scan(save([whole], tmp_path)).array, scan.array, rtol=1e-6)


def test_a_series_that_states_no_side_belongs_to_the_knee_that_it_lies_on(scan, tmp_path):
    other_knee = scan.with_affine(scan.affine + np.outer((130, 0, 0, 0), (0, 0, 0, 1)))
    save(slices_of(scan, SeriesNumber=1, SeriesDescription="PD FS RT"), tmp_path)
    save(slices_of(other_knee, SeriesNumber=2, SeriesDescription="PD FS LT"), tmp_path)
    save(slices_of(scan, SeriesNumber=3, SeriesDescription="T2"), tmp_path)
    assert [series.name for series in read_acquisition(tmp_path, side="right").exam] == ["3"]
    assert read_acquisition(tmp_path, side="left").exam == ()


def test_another_knee_that_no_tag_names_is_pointed_out(scan, tmp_path, caplog):
    save(slices_of(scan, SeriesNumber=1), tmp_path)
    save(slices_of(scan.with_affine(scan.affine + np.outer((130, 0, 0, 0), (0, 0, 0, 1))), SeriesNumber=2), tmp_path)
    assert read_acquisition(tmp_path).exam == ()
    assert "may show the other knee" in caplog.text


@given(st.integers(0, 10**6))
def test_a_garbled_header_is_read_or_refused_but_never_crashes(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    folder = save(slices_of(small_scan(shape=(4, 4, 8)), EchoTime=10), tmp_path_factory.mktemp("garbled"))
    content = np.fromfile(folder / "IM3", np.uint8)
    content[rng.integers(132, len(content), 3)] = rng.integers(0, 256, 3)
    content.tofile(folder / "IM3")
    for entry in find_inputs([folder], folder / "out").entries:
        with suppress(InputError):
            assert entry.read()[0].scan.array.shape in ((4, 4, 7), (4, 4, 8))


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_archive_with_a_huge_blank_member_is_refused(tmp_path, refused, kind):
    blank = bytes(128) + b"DICM" + bytes(70 << 20)
    if kind == "zip":
        with zipfile.ZipFile(tmp_path / "exam.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("a.dcm", blank)
    else:
        with tarfile.open(tmp_path / "exam.tar.gz", "w:gz", compresslevel=1) as archive:
            member = tarfile.TarInfo("a.dcm")
            member.size = len(blank)
            archive.addfile(member, io.BytesIO(blank))
    assert "huge file that is blank" in refused("info", tmp_path / f"exam.{kind}")


def test_reading_stops_where_zeros_begin():
    stream = io.BytesIO(bytes(128) + b"DICM" + bytes(1 << 20))
    assert frames_of(File(Path("blank.dcm")), stream) == []
    assert stream.tell() < 1000


@pytest.mark.parametrize("name", ["exam.zip", "exam.tar.gz"])
@pytest.mark.parametrize("lost_bytes", [4, 2000])
def test_an_archive_that_is_cut_short_is_refused(scan, tmp_path, name, lost_bytes):
    archive = packed(slices_of(scan), tmp_path / name)
    archive.write_bytes(archive.read_bytes()[:-lost_bytes])
    with pytest.raises(InputError, match=r"damaged|whole archive"):
        chondra.read_scan(archive)


def test_sloppy_headers_raise_no_warnings(scan, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        sloppy = {"SeriesInstanceUID": "1.02.x", "StudyInstanceUID": "study 1", "FrameOfReferenceUID": "1.2." * 30}
        exam = save(slices_of(scan, PatientName="Anonymous", SeriesDescription="x" * 80, **sloppy), tmp_path / "exam")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        chondra.info(exam)
        find_inputs([exam], tmp_path / "out").entries[0].read()
        chondra.export(LabelMap(scan.array % 3, scan.affine), tmp_path / "seg.dcm", scan=exam)
    assert [str(warning.message) for warning in caught] == []


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.seg.nrrd"])
def test_a_dicom_seg_says_who_drew_the_labels(scan, tmp_path, name):
    exam = save(slices_of(scan), tmp_path / "exam")

    def stated(labels, **options):
        chondra.write_volume(labels, tmp_path / name)
        chondra.export(tmp_path / name, tmp_path / "seg.dcm", scan=exam, **options)
        return {item.SegmentAlgorithmType for item in highdicom.seg.segread(tmp_path / "seg.dcm").SegmentSequence}

    drawn = LabelMap(scan.array % 3, scan.affine)
    assert stated(drawn) == {"MANUAL"}
    assert stated(drawn, origin="automatic") == {"AUTOMATIC"}
    modelled = drawn.with_origin("automatic")
    assert stated(modelled.reordered_like(np.eye(4))) == {"AUTOMATIC"}
    modelled.array[3, 4, 5] += 1
    assert stated(modelled) == {"SEMIAUTOMATIC"}
