"""From files, folder trees and manifests to a list of cases."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chondra.errors import InputError
from chondra.io.datasets import case_names, subject_of
from chondra.io.dicom.files import files_of, is_dicom, is_single_file
from chondra.io.scans import TIME_IN_NAME, time_in_name
from chondra.io.volumes import volume_stem
from chondra.tissues import Side

_NOT_A_SCAN = re.compile(
    r"(roi-image|echo\d+)-|(.*[-_])?labels[-_.]|.*\.seg\.nrrd$|.*segmentation_masks", re.IGNORECASE
)
_SIDES: dict[str, Side | None] = {"": None, "l": "left", "left": "left", "r": "right", "right": "right"}
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$')
_TAKEN = {"corrections", "index.html", "measures.csv", "change.csv", "relaxation.csv"}


_Found = tuple[tuple[Path, ...], str | None, str]  # paths, series, and a suffix for the name


@dataclass(frozen=True)
class Entry:
    """One case. It has several ``paths`` if each echo or spin-lock time is a file of its own."""

    name: str
    paths: tuple[Path, ...]
    subject: str
    visit: str = ""
    side: Side | None = None
    series: str | None = None
    named: bool = False  # by the user

    @property
    def folder(self) -> str:
        """The name, made safe for any file system without losing its uniqueness."""
        safe = _UNSAFE.sub("_", self.name)[:60]
        if safe == self.name and safe.casefold() not in _TAKEN:
            return safe
        return f"{safe}-{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"

    def digest(self) -> str:
        """SHA-256 of a single file; of several, of their sorted digests."""
        digests = []
        for file in (file for path in self.paths for file in _contents(path)):
            with file.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
        return digests[0] if len(digests) == 1 else hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def _contents(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError("no such file or folder; check the path", path)
    if path.suffix.lower() in (".mhd", ".nhdr"):
        named = re.search(rb"(?:ElementDataFile *=|data ?file:) *(.+)", path.read_bytes())
        voxels = path.parent / named[1].decode(errors="replace").strip() if named else path
        return [path, *([voxels] if voxels.is_file() else [])]
    if path.is_dir() or path.name.upper() == "DICOMDIR" or is_single_file(path):
        return [file for file in files_of(path) if isinstance(file, Path) and _is_image(file)]
    return [path]


def find_entries(inputs: Sequence[Path], output: Path) -> list[Entry]:
    listed: list[Entry] = []
    found: list[_Found] = []
    for path in inputs:
        if path.suffix.lower() == ".csv" and path.is_file():
            listed += _manifest(path)
        elif not path.is_dir():
            found.append(((path,), None, ""))
        elif in_tree := [*_volumes(path, output), *_exams(path, output)]:
            found += in_tree
        else:
            raise InputError("holds no scans; give NIfTI, NRRD, MetaImage or DICOM", path)
    found = list({(paths[0].resolve(), series): (paths, series, tag) for paths, series, tag in found}.values())
    named = [paths[0].parent if len(paths) > 1 else paths[0] for paths, *_ in found]
    unique = list(dict.fromkeys(named))
    names = dict(zip(unique, case_names(unique), strict=True))
    for path, (paths, series, tag) in zip(named, found, strict=True):
        name, subject = names[path] + tag, subject_of(names[path] + tag)
        listed.append(Entry(name, paths, subject, name[len(subject) + 1 :], series=series))
    if twice := [name for name, count in Counter(entry.folder.casefold() for entry in listed).items() if count > 1]:
        raise InputError(f"two cases are named {twice[0]}; give each its own name in a manifest", inputs[0])
    if not listed:
        raise InputError(f"{', '.join(map(str, inputs))}: no scan is listed; name at least one")
    return listed


def _manifest(path: Path) -> list[Entry]:
    from chondra.io.tables import paths_in, read_table

    table = read_table(path, ("path",))
    paths, entries = paths_in(table, "path", path), []
    for line, row, scan, default in zip(table.index, table.to_dict("records"), paths, case_names(paths), strict=True):
        if (side := row.get("side", "").lower()) not in _SIDES:
            raise InputError(f"line {line} has '{row['side']}' as side; write left or right, or nothing", path)
        name = row.get("case") or default
        subject, visit = row.get("subject") or subject_of(name), row.get("visit") or name[len(subject_of(name)) + 1 :]
        entries.append(
            Entry(name, (scan,), subject, visit, _SIDES[side], row.get("series") or None, bool(row.get("case")))
        )
    return entries


def _folders(root: Path, output: Path) -> list[tuple[Path, list[Path]]]:
    """Each folder of the tree with its files, leaving out hidden ones and this program's results."""
    inside = sorted(path for path in root.iterdir() if not path.name.startswith((".", "__MACOSX")))
    files = [path for path in inside if path.is_file()]
    if (root / "record.json").is_file() or (root.name == "corrections" and root.parent.resolve() == output.resolve()):
        return []
    below = [
        path
        for path in inside
        if path.is_dir() and not (path.is_symlink() and root.resolve().is_relative_to(path.resolve()))
    ]
    return [(root, files), *(found for folder in below for found in _folders(folder, output))]


def _volumes(root: Path, output: Path) -> list[_Found]:
    groups = defaultdict(list)
    for folder, files in _folders(root, output):
        for file in files:
            is_scan = volume_stem(file) is not None and not _NOT_A_SCAN.match(file.name)
            if (is_scan and folder.name != "labelsTr") or file.suffix.lower() == ".zip":
                groups[folder, TIME_IN_NAME.sub("", file.name)].append(file)
    shared = Counter(folder for (folder, _), files in groups.items() if len(files) > 1)
    return [
        (
            tuple(sorted(files, key=lambda file: time_in_name(file) or 0)),
            None,
            f"_{stem.split('.')[0]}" * (len(files) > 1 and shared[folder] > 1),
        )
        for (folder, stem), files in groups.items()
    ]


def _exams(root: Path, output: Path) -> list[_Found]:
    """The topmost folders that hold one DICOM exam each; a case for each knee of an exam that has both."""
    exams: dict[Path, set[object]] = defaultdict(set)
    sides: dict[Path, set[object]] = defaultdict(set)
    leaves = []
    for folder, files in _folders(root, output):
        if first := next(filter(_is_image, files), None):
            from chondra.io.dicom.frames import frames_of

            try:
                headers = [
                    (f.patient, f.get("StudyDate") or f.get("StudyInstanceUID"), f.side) for f in frames_of(first)[:1]
                ]
            except InputError:
                headers = []  # the case will say what is wrong
            leaves.append(folder)
            for parent in (folder, *folder.parents):
                exams[parent] |= {header[:2] for header in headers}
                sides[parent] |= {header[2] for header in headers if header[2]}
    tops: dict[Path, None] = {}
    for leaf in leaves:
        chain = [folder for folder in (leaf, *leaf.parents) if folder.is_relative_to(root)]
        tops[next((folder for folder in reversed(chain) if len(exams[folder]) <= 1), leaf)] = None
    return [case for top in tops for case in (_each_knee(top) if len(sides[top]) > 1 else [((top,), None, "")])]


def _each_knee(exam: Path) -> list[_Found]:
    from chondra.io.dicom.choice import best_series
    from chondra.io.dicom.series import find_series

    try:
        found = find_series(exam)
        chosen = {side: best_series([s for s in found if s.side == side], exam) for side in ("left", "right")}
    except InputError:
        return [((exam,), None, "")]
    return [((exam,), series.name, f"_{side}") for side, series in chosen.items()]


def _is_image(file: Path) -> bool:
    return file.name.upper() != "DICOMDIR" and volume_stem(file) is None and is_dicom(file)
