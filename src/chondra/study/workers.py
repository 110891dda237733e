"""Mapping a function over cases, on local processes or a Dask cluster. A dead worker costs its own case only."""

import faulthandler
import os
import queue
import signal
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from chondra.errors import InputError
from chondra.work import core_count, owning_process

Item = TypeVar("Item")
Result = TypeVar("Result")

LONGEST_CASE_S = 1800
NO_WORKERS_S = 60
_POLL_S = 0.25
_BYTES_PER_WORKER = 2 << 30
_DIED = "its worker died, or took over half an hour; run again, with fewer --workers if memory ran out"


@dataclass(frozen=True)
class Workers:
    """Those of a Dask ``scheduler``, or else ``count`` local processes: by default, as many as the machine allows."""

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None and not (isinstance(self.count, Integral) and self.count >= 1):
            raise InputError(f"--workers {self.count} is not a number of processes; give one or more")

    def mapped(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result | str]]:
        """(index, result) as each finishes. In place of a result, text says how its worker was lost."""
        if not items:
            return
        if self.scheduler:
            yield from _on_cluster(function, items, self.scheduler)
        elif len(items) == 1:
            yield 0, function(items[0])
        else:
            yield from _locally(function, items, min(self.count or _affordable_workers(), len(items)))


def _watched(function: Callable[[Item], Result], item: Item) -> Result:
    """Ends the process if the case hangs, even inside native code."""
    with Path(os.devnull).open("w") as nowhere, owning_process():
        faulthandler.dump_traceback_later(LONGEST_CASE_S, exit=True, file=nowhere)
        try:
            return function(item)
        finally:
            faulthandler.cancel_dump_traceback_later()


def _affordable_workers() -> int:
    import psutil

    memory = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's own limit
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(min(core_count(), memory // _BYTES_PER_WORKER), 1)


def _locally(
    function: Callable[[Item], Result], items: Sequence[Item], count: int
) -> Iterator[tuple[int, Result | str]]:
    from loky import ProcessPoolExecutor

    threads = str(max(core_count() // count, 1))
    names = ("CHONDRA_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
    # A pool fails all its work when one process dies, so each process is a pool of its own.
    pools: list[Any] = []
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def add_pool() -> None:
        pools.append(
            ProcessPoolExecutor(1, timeout=10, env=dict.fromkeys(names, threads), initializer=_ignore_interrupts)
        )
        idle.put(pools[-1])

    def run(item: Item) -> Result | str:
        pool = idle.get()
        try:
            result: Result = pool.submit(_watched, function, item).result()
        except BrokenExecutor:
            add_pool()
            return _DIED
        idle.put(pool)
        return result

    for _ in range(count):
        add_pool()
    feeders = ThreadPoolExecutor(count)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A worker was restarted")  # routine: a first knee loads the libraries
            futures = {feeders.submit(run, item): index for index, item in enumerate(items)}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
    finally:
        feeders.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process; the main one ends the others."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _on_cluster(
    function: Callable[[Item], Result], items: Sequence[Item], address: str
) -> Iterator[tuple[int, Result | str]]:
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask; install chondra with its 'cluster' extra")
    import distributed

    try:
        client = distributed.Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there; start one, or check the address") from error
    with client:
        watched = partial(_watched, function)
        waiting = {future: index for index, future in enumerate(client.map(watched, list(items), pure=False))}
        # Dask also blames the cases that were queued on a dying worker, so each is tried again at the end, alone.
        suspects: list[int] = []
        alone, last_seen = False, None
        while waiting or suspects:
            if not waiting:
                alone, index = True, suspects.pop()
                waiting[client.submit(watched, items[index], pure=False)] = index
            time.sleep(_POLL_S)
            for future in [future for future in waiting if future.done()]:
                index, result = waiting.pop(future), _DIED
                with suppress(Exception):  # a finished result can still be lost with its worker
                    result = future.result()
                if result is _DIED and not alone:
                    suspects.append(index)
                else:
                    yield index, result
            # A queue may hold the first workers back for hours, so only their loss is timed.
            if client.status == "running" and client.nthreads():
                last_seen = time.monotonic()
            elif last_seen is not None and time.monotonic() - last_seen > NO_WORKERS_S:
                yield from (
                    (index, "the cluster lost all its workers; run again") for index in (*waiting.values(), *suspects)
                )
                return
