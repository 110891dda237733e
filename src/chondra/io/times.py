"""Echo and spin-lock times in the names of volume files."""

import re
from pathlib import Path

_TIME = r"(?P<time>\d+(?:\.\d+)?)[ _]?"
# "MS" is also a pair of initials, so it counts only after a word that announces a time.
_ANNOUNCED_TIME = re.compile(rf"(?:(?<![a-z])(?:te|tsl|sl)|echo|lock)[-_ =]?{_TIME}ms(?![a-z])", re.IGNORECASE)
_BARE_TIME = re.compile(rf"{_TIME}ms(?![A-Za-z])")
_SPIN_LOCK = re.compile(r"(?<![a-z])(spin.?)?lock|(?<![a-z])tsl|t1.?rho", re.IGNORECASE)


def _time_match(path: Path) -> re.Match[str] | None:
    matches = list(_ANNOUNCED_TIME.finditer(path.name)) or list(_BARE_TIME.finditer(path.name))
    return matches[-1] if matches else None


def time_in_name(path: Path) -> float | None:
    """In milliseconds.

    >>> [time_in_name(Path(name)) for name in ("lock-10ms.nii.gz", "TE_7.5_MS.nii", "01_MS.nii")]
    [10.0, 7.5, None]
    """
    found = _time_match(path)
    return None if found is None else float(found["time"])


def name_without_time(path: Path) -> str:
    """What the files of one experiment have in common."""
    found = _time_match(path)
    return path.name if found is None else path.name[: found.start("time")] + path.name[found.end() :]


def announces_time(path: Path) -> bool:
    """Whether the name says that its number is an echo or spin-lock time, as "TE10ms" does and "10ms" does not."""
    return _ANNOUNCED_TIME.search(path.name) is not None


def names_spin_lock(path: Path) -> bool:
    return _SPIN_LOCK.search(path.name) is not None
