"""How inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything but the assumptions of no NaN and no infinity.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}


def compiled(function: Function) -> Function:
    """Compile once per installation; release the GIL so that threads use every core."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compile into each caller, which spares the reference counting of array arguments."""
    return cast(Function, numba.njit(inline="always", fastmath=_FAST_MATH, error_model="numpy")(function))
