"""The shipped finders' kind of network, in torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fgvc_dask.methods.convolutions import Layer


class Network(nn.Module):
    """`MapNetwork`, with the batch normalisation that is folded into its weights afterwards."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = layers
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, outputs, size, stride, size // 2)
            for inputs, outputs, size, stride in layers
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(layer.outputs) for layer in layers[:-1])

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        finer = []
        for layer, convolution, norm in zip(
            self.layers, self.convolutions, self.norms, strict=False
        ):
            if layer.stride > 1:
                finer.append(planes)
            planes = norm(convolution(planes)).relu()
            if layer.outputs < layer.inputs:
                planes = finer.pop() + functional.interpolate(planes, None, 2, "bilinear")
        return self.convolutions[-1](planes)[:, 0]

    def flattened(self) -> np.ndarray:
        self.eval()
        folded = map(nn.utils.fuse_conv_bn_eval, self.convolutions, self.norms)
        layers = [*folded, self.convolutions[-1]]
        parts = [p for c in layers for p in (c.weight.permute(2, 3, 1, 0).flatten(), c.bias)]
        return torch.cat(parts).detach().numpy().astype(np.float16)
