"""Set-up for the examples in docstrings."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Examples write their files into the current folder."""
    monkeypatch.chdir(tmp_path)
