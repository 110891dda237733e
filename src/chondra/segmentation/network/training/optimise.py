"""The training loop of one network."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from chondra.io.output import atomic
from chondra.segmentation.network.training.examples import Patch
from chondra.segmentation.network.training.loss import loss, sampled_cells, thickness_loss
from chondra.segmentation.network.training.muon import Muon
from chondra.segmentation.network.training.unet import UNet
from chondra.tissues import Tissue
from chondra.work import core_count, progress

_SHARDS = 2  # a batch is split between threads, which scales better than splitting each convolution
_CHECKPOINT_STEPS = 250
_WARM_UP_STEPS = 40
_FALLING_SHARE = 0.7  # of the steps


class Example(Protocol):
    def patch(self, rng: np.random.Generator) -> Patch: ...


@dataclass(frozen=True)
class Schedule:
    """Patches come from a pool of examples, to which a new one is added every ``renewal_steps``."""

    steps: int
    batch: int
    rate: float
    pool: int
    first_pool: int
    renewal_steps: int
    fused: bool = False  # a fifth faster, but it needs a C++ compiler and a minute to start

    def rate_at(self, step: int) -> float:
        """It rises, stays, and then falls nearly to nothing."""
        return self.rate * min(step / _WARM_UP_STEPS, 1, 0.02 + (1 - step / self.steps) / _FALLING_SHARE)


def optimise(
    network: UNet,
    example: Callable[[int, np.random.Generator], Example],
    schedule: Schedule,
    tissues: Iterable[Tissue],
    checkpoint: Path,
    seed: int,
) -> None:
    """Train in place on the examples numbered 0, 1, ..., going on from ``checkpoint`` if it exists."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    layout = torch.channels_last_3d if network.architecture.dimensions == 3 else torch.channels_last
    parameters = list(network.to(device, memory_format=layout).parameters())  # type: ignore[call-overload]
    optimiser = Muon(dict(network.named_parameters()))
    start = _resume(checkpoint, optimiser.state) if checkpoint.exists() else 0
    if start >= schedule.steps:
        return
    # Faster where the processor has bfloat16, and a hundred times slower where it is emulated.
    short_floats = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    labelled = [0, *map(int, tissues)]
    losses: list[float] = []
    features = torch.compile(network.features) if schedule.fused else network.features

    def numbered(number: int) -> Example:
        return example(number, np.random.default_rng([seed, number]))

    def shard(step: int, number: int) -> tuple[Tensor, ...]:
        """The gradients of a part of the batch."""
        rng = np.random.default_rng([seed, step, number])
        patches = [pool[n].patch(rng) for n in rng.integers(len(pool), size=schedule.batch // _SHARDS)]
        *inputs, labels = (np.stack(parts) for parts in zip(*patches, strict=True))
        cells = sampled_cells(labels, device, rng)
        tensors = [torch.from_numpy(array).to(device, torch.float32, memory_format=layout) for array in inputs]
        with torch.autocast(device.type, torch.bfloat16, enabled=short_floats):
            logits = network.cell_logits(cells.numbers, features(*tensors))
        logits = logits.float()
        error = loss(logits, cells, labelled)
        if network.architecture.priors:  # only the fine network draws what is measured
            error = error + thickness_loss(logits, cells, labelled)
        losses.append(error.item())
        return torch.autograd.grad(error, parameters)

    with (
        _torch_threads(max(core_count() // _SHARDS, 1)),
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(_SHARDS + 1) as threads,
    ):
        made = start // schedule.renewal_steps + schedule.first_pool
        pool = list(threads.map(numbered, range(made - schedule.first_pool, made)))
        coming = threads.submit(numbered, made)
        shard(start, 0)  # what is compiled on first use is compiled by one thread
        for step in progress(range(start + 1, schedule.steps + 1), "Training"):
            shards = list(threads.map(shard, [step] * _SHARDS, range(_SHARDS)))
            rate = schedule.rate_at(step)
            optimiser.step([torch.stack(parts).sum(dim=0) for parts in zip(*shards, strict=True)], rate, step)
            if step % schedule.renewal_steps == 0:
                made += 1
                pool, coming = [*pool[1 - schedule.pool :], coming.result()], threads.submit(numbered, made)
            if step % _CHECKPOINT_STEPS == 0 or step == schedule.steps:
                with atomic(checkpoint) as scratch:
                    np.savez(scratch, *(tensor.detach().cpu().numpy() for tensor in optimiser.state), step=step)
                logging.getLogger(__name__).debug("%s: step %d, loss %.4f", checkpoint.stem, step, np.mean(losses))
                losses.clear()


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _resume(checkpoint: Path, state: list[Tensor]) -> int:
    with np.load(checkpoint) as saved, torch.no_grad():
        for number, tensor in enumerate(state):
            tensor.copy_(torch.from_numpy(saved[f"arr_{number}"]))
        return int(saved["step"])
