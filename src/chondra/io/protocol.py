"""What relaxometry needs to know of an acquisition."""

from dataclasses import dataclass
from typing import Literal

Relaxation = Literal["t2", "t2star", "t1rho", "dess"]


@dataclass(frozen=True)
class Protocol:
    """``times_ms`` has one entry a volume, or none if they are not stated. None is unknown."""

    times_ms: tuple[float, ...] = ()
    relaxation: Relaxation | None = None
    repetition_ms: float | None = None
    flip_deg: float | None = None
    spoiler: tuple[float, float] | None = None  # area in G/cm x microseconds, and duration in microseconds
