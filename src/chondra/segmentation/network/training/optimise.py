"""The training loop of one network."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from chondra.io.output import atomic
from chondra.segmentation.network.training.examples import OUTSIDE, Patch
from chondra.segmentation.network.training.unet import UNet, in_cells
from chondra.tissues import CLASS_COUNT, Tissue
from chondra.work import core_count, progress

_SHARDS = 2  # a batch is split between threads, which scales better than splitting each convolution
_CHECKPOINT_STEPS = 100
_WARM_UP_STEPS = 40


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


def optimise(
    network: UNet,
    example: Callable[[int], Example],
    schedule: Schedule,
    tissues: Iterable[Tissue],
    checkpoint: Path,
    seed: int,
) -> None:
    """Train in place on ``example(0)``, ``example(1)``, ..., going on from ``checkpoint`` if it exists."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    layout = torch.channels_last_3d if network.dimensions == 3 else torch.channels_last
    parameters = list(network.to(device, memory_format=layout).parameters())  # type: ignore[call-overload]
    optimiser = _Muon(dict(network.named_parameters()))
    start = _resume(checkpoint, optimiser.state) if checkpoint.exists() else 0
    if start >= schedule.steps:
        return
    # Faster where the processor has bfloat16, and a hundred times slower where it is emulated.
    short_floats = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    labelled = [0, *map(int, tissues)]

    def gradients(patches: list[Patch]) -> tuple[Tensor, ...]:
        *inputs, labels = (torch.from_numpy(np.stack(parts)).to(device) for parts in zip(*patches, strict=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=short_floats):
            logits = network.cell_logits(*(tensor.contiguous(memory_format=layout) for tensor in inputs))
        return torch.autograd.grad(_loss(logits.float(), in_cells(labels).long(), labelled), parameters)

    def shard(step: int, number: int) -> tuple[Tensor, ...]:
        rng = np.random.default_rng([seed, step, number])
        return gradients([pool[n].patch(rng) for n in rng.integers(len(pool), size=schedule.batch // _SHARDS)])

    torch.set_num_threads(max(core_count() // _SHARDS, 1))
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(_SHARDS + 1) as threads:
        made = start // schedule.renewal_steps + schedule.first_pool
        pool = list(threads.map(example, range(made - schedule.first_pool, made)))
        coming = threads.submit(example, made)
        for step in progress(range(start + 1, schedule.steps + 1), "Training"):
            shards = list(threads.map(shard, [step] * _SHARDS, range(_SHARDS)))
            rate = schedule.rate * min(step / _WARM_UP_STEPS, 1, 0.02 + (1 - step / schedule.steps) / 0.7)
            optimiser.step([torch.stack(parts).sum(dim=0) for parts in zip(*shards, strict=True)], rate, step)
            if step % schedule.renewal_steps == 0:
                made += 1
                pool, coming = [*pool[1 - schedule.pool :], coming.result()], threads.submit(example, made)
            if step % _CHECKPOINT_STEPS == 0 or step == schedule.steps:
                with atomic(checkpoint) as scratch:
                    np.savez(scratch, *(tensor.detach().cpu().numpy() for tensor in optimiser.state), step=step)


def _resume(checkpoint: Path, state: list[Tensor]) -> int:
    with np.load(checkpoint) as saved, torch.no_grad():
        for number, tensor in enumerate(state):
            tensor.copy_(torch.from_numpy(saved[f"arr_{number}"]))
        return int(saved["step"])


def _loss(logits: Tensor, labels: Tensor, labelled: list[int]) -> Tensor:
    """Cross-entropy plus soft Dice. A tissue that the data never label may lie anywhere in the background."""
    probabilities = logits.softmax(dim=1)
    if len(labelled) < CLASS_COUNT:
        merged = torch.tensor([n if n in labelled else 0 for n in range(CLASS_COUNT)], device=logits.device)
        probabilities = torch.zeros_like(probabilities).index_add(1, merged, probabilities)
    counted = (labels != OUTSIDE).float()
    labels = labels % OUTSIDE
    hits = probabilities.gather(1, labels[:, None]).flatten()
    found = (probabilities * counted[:, None]).sum(dim=0).sum(dim=1)
    labels, counted = labels.flatten(), counted.flatten()
    cross_entropy = -((hits + 1e-6).log() * counted).mean()
    zeros = torch.zeros(CLASS_COUNT, device=logits.device)
    overlap, truth = zeros.scatter_add(0, labels, hits * counted), zeros.scatter_add(0, labels, counted)
    smoothing = 1e-3 * len(labels)
    dice = (2 * overlap + smoothing) / (found + truth + smoothing)
    return 2 * cross_entropy + 1 - dice[labelled[1:]].mean()


class _Muon:
    """Orthogonalised momentum for kernels (Jordan et al. 2024), and Adam for the rest.

    PyTorch's own takes matrices only and works in bfloat16, which many processors emulate very slowly.
    """

    def __init__(self, parameters: dict[str, Tensor]) -> None:
        self.parameters = parameters
        self.momenta = [torch.zeros_like(parameter) for parameter in parameters.values()]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters.values()]
        self.state: list[Tensor] = [*parameters.values(), *self.momenta, *self.squares]

    @torch.no_grad()
    def step(self, gradients: list[Tensor], rate: float, step: int) -> None:
        size = math.sqrt(sum(float(gradient.square().sum()) for gradient in gradients))
        for (name, parameter), gradient, momentum, square in zip(
            self.parameters.items(), gradients, self.momenta, self.squares, strict=True
        ):
            gradient = gradient / max(size, 1.0)
            momentum.lerp_(gradient, 0.1)
            if parameter.ndim == 1 or name.startswith(("head", "prior")):
                square.lerp_(gradient.square(), 0.01)
                parameter -= 0.25 * rate * momentum / ((square / (1 - 0.99**step)).sqrt() + 1e-8)
                continue
            direction = gradient.lerp(momentum, 0.9).reshape(len(parameter), -1)
            values, vectors = torch.linalg.eigh(direction @ direction.T)
            whitening = (vectors * (values.clamp(min=0) + 1e-5 * values[-1] + 1e-20).rsqrt()) @ vectors.T
            parameter *= 1 - 0.02 * rate
            parameter -= rate * (whitening @ direction).reshape(parameter.shape)
