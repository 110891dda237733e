"""The files of one case, and the order of writing them that can never lose or invent an edit."""

from dataclasses import dataclass, replace
from pathlib import Path

from chondra.io.output import atomic
from chondra.io.volumes import write_volume
from chondra.study.records import Record, file_digest
from chondra.volume import LabelMap

_RESULTS = ("labels.nii.gz", "labels.seg.nrrd", "seg.dcm", "report.html", "thumbnail.jpg", "maps", "relaxation")


@dataclass(frozen=True)
class CaseFolder:
    path: Path

    @property
    def labels(self) -> Path:
        """What was measured. Users may edit it."""
        return self.path / "labels.nii.gz"

    @property
    def slicer(self) -> Path:
        """The same labels for 3D Slicer. Users may edit it too."""
        return self.path / "labels.seg.nrrd"

    @property
    def segmented(self) -> Path:
        """The result of the segment stage."""
        return self.path / ".stages" / "segment.nii.gz"

    @property
    def measured(self) -> Path:
        """The result of the correct stage: an untouched copy of :attr:`labels`, which shows what an edit changed."""
        return self.path / ".stages" / "correct.nii.gz"

    def changed_files(self, record: Record) -> list[Path]:
        """The label files that are not as ``record`` left them."""
        written = {self.labels: record.labels, self.slicer: record.slicer}
        return [path for path, digest in written.items() if file_digest(path) not in ("", digest)]

    def results(self) -> list[str]:
        """The result files that are there, relative to the folder."""
        paths = (path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file())
        return [path.as_posix() for path in paths if path.parts[0] in _RESULTS]

    def remove_results(self, record: Record) -> None:
        """Those that ``record`` lists, but for the label files. Whatever a user has added stays."""
        listed = {name.replace("\\", "/") for name in record.files} - {self.labels.name, self.slicer.name}
        for name in listed.intersection(self.results()):
            (self.path / name).unlink()

    def replace_labels(self, labels: LabelMap | Path, record: Record) -> Record:
        """Make ``labels``, or a copy of that file, the current ones. Gives the record as it was saved, unfinished.

        The label files are absent while the record changes, so after a crash at any point, a file that differs
        from its record is a user's edit and nothing else.
        """
        self.labels.unlink(missing_ok=True)
        self.slicer.unlink(missing_ok=True)
        if isinstance(labels, Path):
            _copy(labels, self.measured)
        else:
            write_volume(labels, self.measured)
        record = replace(record, key="", labels=file_digest(self.measured), slicer="")
        record.save(self.path)
        _copy(self.measured, self.labels)
        return record


def _copy(source: Path, target: Path) -> None:
    with atomic(target) as scratch:
        scratch.write_bytes(source.read_bytes())
