"""The optimiser."""

import math

import torch
from torch import Tensor


class Muon:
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
