"""Which cases a folder tree, an archive or a manifest gives, and that each reads its own scan."""

import datetime
import hashlib

import pytest
from dicoms import new_exam, packed, save, slices_of, small_scan
from phantoms import same_voxels

import chondra
from chondra import InputError
from chondra.study.inputs import find_inputs


def found_in(path):
    return find_inputs([path], path.parent / "out")


def scans_of(path):
    return {entry.name: entry.read()[0].scan for entry in found_in(path).entries}


def assert_each_is_found(scans, seeds):
    found = [seed for scan in scans.values() for seed in seeds if same_voxels(small_scan(seed), scan)]
    assert sorted(found) == list(seeds)


def test_a_case_for_each_exam_and_knee(tmp_path):
    for seed, (folder, tags) in enumerate(
        (("p1/a", {"SeriesNumber": 2}), ("p1/b", {}), ("p2/l", {"Laterality": "L"}), ("p2/r", {"Laterality": "R"}))
    ):
        save(slices_of(small_scan(seed), PatientID=folder[:2], **tags), tmp_path / folder)
    scans = scans_of(tmp_path)
    assert list(scans) == ["p1", "p2_left", "p2_right"]
    assert same_voxels(small_scan(3), scans["p2_right"])
    assert found_in(tmp_path).skipped == []


@pytest.mark.parametrize("layout", ["folders", "one folder", "one zip", "one tar", "a zip each"])
@pytest.mark.parametrize("differing", ["StudyInstanceUID", "both"])
def test_people_with_one_anonymous_id_and_date_are_told_apart(tmp_path, layout, differing):
    people = []
    for seed in range(3):
        uids = {name: value for name, value in new_exam().items() if differing in (name, "both")}
        people.append(slices_of(small_scan(seed), StudyDate="19000101", **uids))
    for number, slices in enumerate(people):
        if layout == "a zip each":
            packed(slices, tmp_path / f"P{number}.zip")
        elif "folder" in layout:
            save(slices, tmp_path / ("all" if layout == "one folder" else f"P{number}"))
    if layout in ("one zip", "one tar"):
        packed([one for slices in people for one in slices], tmp_path / ("a.zip" if "zip" in layout else "a.tar.gz"))
    assert_each_is_found(scans_of(tmp_path), range(3))
    entries = found_in(tmp_path).entries
    assert len({entry.subject for entry in entries}) == len({entry.digest() for entry in entries}) == 3


def test_people_who_were_all_given_one_study_uid(tmp_path):
    for seed in range(2):
        save(slices_of(small_scan(seed), FrameOfReferenceUID=f"1.2.{seed}"), tmp_path / "told" / f"P{seed}")
        save(slices_of(small_scan(seed)), tmp_path / "untold" / f"P{seed}")
    assert_each_is_found(scans_of(tmp_path / "told"), range(2))
    (skipped,) = found_in(tmp_path / "untold").skipped
    assert "manifest" in skipped.reason


def test_echoes_that_were_given_different_study_uids_are_one_case(tmp_path):
    for echo in (1, 2):
        slices = slices_of(small_scan(echo), EchoNumbers=echo, EchoTime=10 * echo, StudyInstanceUID=f"1.2.{echo}")
        save(slices, tmp_path / "dess" / f"echo{echo}")
    (entry,) = found_in(tmp_path).entries
    assert entry.read()[0].echo_count == 2


def test_a_folder_without_preambles_is_a_case(tmp_path):
    for seed in range(2):
        folder = save(slices_of(small_scan(seed), PatientID=str(seed)), tmp_path / f"P{seed}")
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[132:])
    assert_each_is_found(scans_of(tmp_path), range(2))


@pytest.mark.parametrize(
    ("names", "cases"),
    [
        (("01_MS", "02_MS"), 2),
        (("10_MS", "25_MS"), 2),
        (("01_ms", "02_ms"), 2),
        (("knee_10ms", "knee_30ms"), 1),
        (("TE_10_MS", "TE_11_MS"), 1),
        (("lock-01ms", "lock-10ms"), 1),
    ],
)
def test_only_times_in_names_make_files_echoes(tmp_path, names, cases):
    for seed, name in enumerate(names):
        chondra.write_volume(small_scan(seed), tmp_path / f"{name}.nii")
    assert len(found_in(tmp_path).entries) == cases


def test_volumes_on_different_grids_are_not_echoes(tmp_path):
    chondra.write_volume(small_scan(), tmp_path / "10ms.nii")
    chondra.write_volume(small_scan(shape=(20, 20, 12)), tmp_path / "25ms.nii")
    assert len(found_in(tmp_path).entries) == 2


def test_whatever_else_looks_like_a_scan_is_listed(tmp_path):
    chondra.write_volume(small_scan(), tmp_path / "a.mhd")
    chondra.write_volume(small_scan(), tmp_path / "labels-a.nii")
    for name in ("b.img", "c.PAR", "d.7z", "pictures/1.png", "pictures/2.png", "broken/1.dcm", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "gone.nii").symlink_to(tmp_path / "nowhere")
    (tmp_path / "link.mhd").symlink_to(tmp_path / "a.mhd")
    found = found_in(tmp_path)
    assert [entry.name for entry in found.entries] == ["a"]
    listed = {"labels-a.nii", "b.img", "c.PAR", "d.7z", "pictures", "broken", "gone.nii", "link.mhd"}
    assert {skipped.path.name for skipped in found.skipped} == listed


def test_a_damaged_archive_is_a_case_that_says_so(tmp_path):
    (tmp_path / "exam.tar.gz").write_text("cut short")
    (entry,) = found_in(tmp_path).entries
    with pytest.raises(InputError, match="archive"):
        entry.read()


def test_the_oai_download_gives_subject_side_and_visit(tmp_path):
    def series(day, barcode, description, seed, **tags):
        slices = slices_of(small_scan(seed), SeriesDescription=description, SeriesNumber=barcode, **tags, **new_exam())
        packed(slices, tmp_path / day / f"1000000{barcode}.tar.gz")

    baseline, later = "00m/0.C.2/9000001/20050110", "results/6.C.1/9000001/20090203"
    series(baseline, 1, "MP_LOCATOR_LEFT", 9)
    series(baseline, 2, "SAG_3D_DESS_LEFT", 0)
    series(baseline, 3, "SAG_T2_MAP_RIGHT", 9)
    series(baseline, 4, "SAG_3D_DESS_RIGHT", 1)
    series(baseline, 5, "AX_T1_THIGH", 9)
    series(baseline, 6, "Bilateral PA Fixed Flexion Knee", 9, Modality="CR")
    series(later, 1, "SAG_3D_DESS_LEFT", 2)
    found = found_in(tmp_path)
    assert [(entry.name, entry.subject, entry.side, entry.visit, entry.months) for entry in found.entries] == [
        ("9000001_left_00m", "9000001", "left", "00m", 0),
        ("9000001_right_00m", "9000001", "right", "00m", 0),
        ("9000001_left_48m", "9000001", "left", "48m", 48),
    ]
    for seed, entry in enumerate(found.entries):
        assert same_voxels(small_scan(seed), entry.read()[0].scan)
    assert len(found.entries[1].read()[0].exam) == 1
    assert [skipped.path.name for skipped in found.skipped] == ["10000005.tar.gz", "10000006.tar.gz"]


def test_a_cases_digest_is_that_of_its_dicom_files(tmp_path):
    """Stored studies know their scans by it."""
    folder = save(slices_of(small_scan(), StudyDate="20200304"), tmp_path / "exam")
    digests = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir())
    (folder / "notes.txt").write_text("stray")
    (entry,) = found_in(folder).entries
    assert entry.digest() == hashlib.sha256("".join(digests).encode()).hexdigest()
    assert entry.date() == datetime.date(2020, 3, 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_a_manifest_as_excel_saves_it(tmp_path, encoding):
    text = "Path;Case;Months\r\nMüller\\knee.nii;Zoë €;1,5\r\nb.nii;b;\r\n"
    (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
    first, second = found_in(tmp_path / "cases.csv").entries
    assert (first.name, first.paths, first.months) == ("Zoë €", (tmp_path / "Müller" / "knee.nii",), 1.5)
    assert second.months is None


def test_months_that_are_not_numbers_are_refused(tmp_path):
    (tmp_path / "cases.csv").write_text("path,months\na.nii,0\nb.nii,one year\n")
    with pytest.raises(InputError, match="line 3"):
        found_in(tmp_path / "cases.csv")


def test_no_cause_names_a_file_even_on_a_windows_path(tmp_path):
    (tmp_path / "DOE.nii").write_text("not a scan")
    cut = save(slices_of(small_scan()), tmp_path / "DOE_cut", prefix="DOE") / "DOE3"
    cut.write_bytes(cut.read_bytes()[:-300])
    (tmp_path / "cases.csv").write_text("path,case\nC:\\Scans\\DOE\\knee.nii,a\nDOE.nii,b\nDOE_cut,c\n")
    for entry in found_in(tmp_path / "cases.csv").entries:
        with pytest.raises(InputError, match="DOE") as refusal:
            entry.read()
        assert "DOE" not in refusal.value.cause
