"""How inner loops are compiled."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core.event import Listener, register

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything but the assumptions of no NaN and no infinity.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}


def compiled(function: Function) -> Function:
    """Compile once per installation; release the GIL so that threads use every core."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compile into each caller, which spares the reference counting of array arguments."""
    return cast(Function, numba.njit(inline="always", fastmath=_FAST_MATH, error_model="numpy")(function))


class _Announcer(Listener):
    """Says, once, why a first run is slow."""

    def on_start(self, event: object) -> None:
        _announce()

    def on_end(self, event: object) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("chondra.compiled").info("Compiling for this computer. This is needed once, and takes a moment.")


register("numba:compile", _Announcer())
