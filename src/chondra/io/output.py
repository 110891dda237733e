"""Writing that loses nothing. Every writer goes through :func:`atomic`."""

import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chondra.errors import InputError
from chondra.io.formats import detached_voxels
from chondra.io.recognition import holds_scan


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output file that is an input or a scan, or that cannot be written."""
    if path.is_dir():
        raise InputError("is a folder; give a file name for the output", path)
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError("is also an input; choose another output", path)
    with _explained(path):
        _refuse_scan(path)
        tempfile.TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()


def check_empty_folder(folder: Path) -> None:
    """Refuse a folder whose files a new set of outputs could overwrite or be mixed with."""
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError("already holds files; choose a new or empty folder", folder)
    check_output(folder / "output")


@contextmanager
def atomic(path: Path, *, may_replace_scan: bool = False) -> Iterator[Path]:
    """A scratch path with the name of ``path``, moved into place with any companion files on success."""
    with _explained(path):
        if not may_replace_scan:
            _refuse_scan(path)
        # Not a temporary directory: on Windows, files keep its owner-only permissions after they are moved out.
        scratch = path.parent / f".writing-{secrets.token_hex(4)}"
        scratch.mkdir(parents=True)
        try:
            yield scratch / path.name
            companions = [file for file in scratch.iterdir() if file.name != path.name]
            for companion in companions:
                if not (path.is_file() and detached_voxels(path) == path.parent / companion.name):
                    _refuse_scan(path.parent / companion.name)
            # A header goes last, so that it never points at voxels that are not there yet.
            for written in (*companions, scratch / path.name):
                written.replace(path.parent / written.name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _refuse_scan(path: Path) -> None:
    if holds_scan(path):
        raise InputError("seems to hold a scan, which the output would replace; choose another output", path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}); choose another output", path) from error
