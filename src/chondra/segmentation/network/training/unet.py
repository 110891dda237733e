"""The networks, and their conversion to and from ONNX."""

import io
import warnings
from itertools import pairwise

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.functional import linear, relu

from chondra.segmentation.network.architecture import Architecture, Graph
from chondra.segmentation.network.inputs import SIZE_MULTIPLE
from chondra.tissues import CLASS_COUNT


class UNet(nn.Module):
    """A residual U-Net that works at half its input's resolution and below, with a sub-voxel output layer.

    It has no normalisation layers, so a result does not depend on the field of view or the batch.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        dimensions, widths, priors = architecture.dimensions, architecture.widths, architecture.priors
        conv, up = (nn.Conv3d, nn.ConvTranspose3d) if dimensions == 3 else (nn.Conv2d, nn.ConvTranspose2d)
        self.stem = conv(architecture.images, widths[0], 4, 2, 1)
        self.prior = conv(priors, widths[0], 1) if priors else None
        pairs = list(pairwise(widths))
        self.first = conv(widths[0], widths[0], 3, padding=1)
        self.down = nn.ModuleList(conv(wide, wider, 2, 2) for wide, wider in pairs)
        self.inner = nn.ModuleList(conv(wider, wider, 3, padding=1) for _, wider in pairs)
        self.outer = nn.ModuleList(conv(wider, wider, 3, padding=1) for _, wider in pairs)
        self.up = nn.ModuleList(up(wider, wide, 2, 2) for wide, wider in pairs)
        self.merge = nn.ModuleList(conv(wide, wide, 3, padding=1) for wide, _ in pairs)
        self.mix = conv(widths[0], 2 * widths[0], 1)
        self.head = up(2 * widths[0], CLASS_COUNT, 2, 2)
        for layer in (self.stem, self.first, *self.down, *self.inner, *self.merge, self.mix):
            nn.init.kaiming_normal_(layer.get_parameter("weight"), a=0.5)
        with torch.no_grad():
            # Start as edge detectors: brightness alone says little when the contrast is unknown.
            self.stem.weight -= 0.8 * self.stem.weight.mean(dim=tuple(range(1, dimensions + 2)), keepdim=True)
            self.stem.weight *= 4

    def forward(self, image: Tensor, priors: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(relu(self.mix(self.features(image, priors))))
        return logits

    def cell_logits(self, cells: Tensor, features: Tensor) -> Tensor:
        """The same logits for some cells only, as (classes, voxels of a cell x cells)."""
        features = features.movedim(1, -1).flatten(0, -2).index_select(0, cells)
        mixed = relu(linear(features, self.mix.weight.flatten(1), self.mix.bias))
        biases = self.head.get_parameter("bias").repeat_interleave(2**self.architecture.dimensions)
        return torch.addmm(biases[:, None], self.head.weight.flatten(1).T, mixed.T).view(CLASS_COUNT, -1)

    def features(self, image: Tensor, priors: Tensor | None = None) -> Tensor:
        features: Tensor = self.stem(image - 0.6)
        if self.prior is not None:
            features = features + self.prior(priors)
        skips = [relu(self.first(relu(features)))]
        for down, inner, outer in zip(self.down, self.inner, self.outer, strict=True):
            features = down(skips[-1])
            skips.append(relu(features + outer(relu(inner(relu(features))))))
        features = skips.pop()
        for level in reversed(range(len(skips))):
            features = self.up[level](features) + skips[level]
            features = features + self.merge[level](relu(features))
        return features

    def to_graph(self) -> Graph:
        dimensions = self.architecture.dimensions
        inputs = {"image": torch.zeros(1, self.architecture.images, *[SIZE_MULTIPLE] * dimensions)}
        if self.prior is not None:
            inputs["priors"] = torch.zeros(1, self.prior.in_channels, *[SIZE_MULTIPLE // 2] * dimensions)
        sizes = {name: {2 + n: f"{name}_{n}" for n in range(dimensions)} for name in (*inputs, "logits")}
        buffer = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            # The tracing exporter keeps the parameters' names, which from_graph needs.
            torch.onnx.export(
                self.cpu(),
                tuple(inputs.values()),
                buffer,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=["logits"],
                dynamic_axes=sizes,
                opset_version=17,
                dynamo=False,
            )
        return Graph(self.architecture, buffer.getvalue())

    @classmethod
    def from_graph(cls, graph: Graph) -> "UNet":
        network, weights = cls(graph.architecture), onnx.load_from_string(graph.onnx).graph.initializer
        network.load_state_dict({w.name: torch.from_numpy(np.array(numpy_helper.to_array(w))) for w in weights})
        return network
