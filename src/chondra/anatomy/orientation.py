"""Choosing between the orientation that a header states and the others."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

Fit = TypeVar("Fit")


def best_orientation(
    stated: Fit,
    others: Callable[[], Iterable[Fit]],
    residual_mm: Callable[[Fit], float],
    *,
    sure_mm: float,
    clear_share: float,
    worst_mm: float = math.inf,
) -> Fit:
    """The fit in the ``stated`` orientation, unless one of the ``others`` is clearly more like a knee.

    The others are slow to make, so they are not asked for if the stated fit's residual is under ``sure_mm``. One of
    them wins only if its residual is under ``worst_mm``, and under ``clear_share`` of the stated fit's.
    """
    stated_mm = residual_mm(stated)
    if stated_mm < sure_mm:
        return stated
    best = min(others(), key=residual_mm, default=stated)
    return best if residual_mm(best) < min(clear_share * stated_mm, worst_mm) else stated
