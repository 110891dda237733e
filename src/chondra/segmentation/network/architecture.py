"""What a stored network says of its own shape, so that it can be built again and trained further."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """A residual U-Net. ``widths`` are its channels at each level; each level halves the resolution."""

    dimensions: int
    images: int
    widths: tuple[int, ...]
    priors: int = 0


@dataclass(frozen=True)
class Graph:
    """A trained network, as ONNX."""

    architecture: Architecture
    onnx: bytes
