"""Writing that loses nothing."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chondra.errors import InputError


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output file that is an input or cannot be written."""
    if path.is_dir():
        raise InputError("is a folder; give a file name for the output", path)
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError("is also an input; choose another output", path)
    with _explained(path):
        tempfile.TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()


def check_empty_folder(folder: Path) -> None:
    """Refuse a folder whose files a new set of outputs could overwrite or be mixed with."""
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError("already holds files; choose a new or empty folder", folder)
    check_output(folder / "output")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path with the name of ``path``, moved into place with any companion files on success."""
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as scratch:
            yield Path(scratch) / path.name
            # A header goes last, so that it never points at voxels that are not there yet.
            for written in sorted(Path(scratch).iterdir(), key=lambda file: file.name == path.name):
                written.replace(path.parent / written.name)


def write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}); choose another output", path) from error
