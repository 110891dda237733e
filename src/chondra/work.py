"""Progress bars and threads for long work."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_THREAD_NAME = "chondra"
_MOST_NESTED_THREADS = 4  # enough to keep the cores busy when one item is far the largest


def core_count() -> int:
    """The cores that this process may use, which under a cluster's scheduler are not all there are."""
    if (given := os.environ.get("CHONDRA_THREADS", "")).isdigit():
        return max(int(given), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield ``items``, with a bar on standard error if that is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    yield from track(items, description, total, console=console, transient=True, disable=not console.is_terminal)


def in_threads(function: Callable[[Item], Result], items: Collection[Item], description: str = "") -> list[Result]:
    """Map in order, one thread a core, with a bar if there is a ``description``."""
    from threadpoolctl import threadpool_limits

    nested = threading.current_thread().name.startswith(_THREAD_NAME)
    pool = ThreadPoolExecutor(min(core_count(), _MOST_NESTED_THREADS) if nested else core_count(), _THREAD_NAME)
    try:
        with nullcontext() if nested else threadpool_limits(1):  # BLAS's own threads would fight these
            results = pool.map(function, items)
            return list(progress(results, description, len(items)) if description else results)
    finally:
        pool.shutdown(cancel_futures=True)
