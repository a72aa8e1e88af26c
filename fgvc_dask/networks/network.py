"""A vision transformer, run on one image at a time, so that no image affects another."""

import functools
import threading
from pathlib import Path
from typing import Any

import numpy as np

from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.tokens import Tokens
from fgvc_dask.networks import runtime, sources
from fgvc_dask.networks.architecture import Architecture, pixel_scaling
from fgvc_dask.networks.embedding import Embedding
from fgvc_dask.networks.graphs import GRAPHS
from fgvc_dask.networks.weights import Weights


class Network:
    """DINOv2 or ViT. Each layer is a session of its own, so that its output can be read."""

    def __init__(self, folder: Path, name: str, precision: runtime.Precision) -> None:
        self.architecture = architecture = Architecture.read(folder, name)
        self.width, self.patch_size = architecture.width, architecture.patch_size
        self.depth = architecture.depth
        weights = Weights(folder, name, architecture)
        self.embedding = Embedding(weights, architecture, *pixel_scaling(folder, name))
        self._final_scale, self._final_shift = weights.norm("layernorm")
        self.layers: list[Any] = []
        for index in range(architecture.depth):
            graph = GRAPHS[precision](architecture).serialised(weights.layer(index))
            self.layers.append(runtime.session(graph, precision))

    def tokens(self, rgb: np.ndarray, kept: np.ndarray | None = None) -> Tokens:
        """The last layer's view of a uint8 image (H, W, 3).

        Pixels past the last whole patch are ignored. If ``kept`` (h, w) is given, only the patches
        where it is true enter the network.
        """
        return Passage(self, rgb, kept).tokens()

    def normalised(self, states: np.ndarray) -> np.ndarray:
        """Tokens (n, width) after the final layer norm."""
        centred = states - states.mean(axis=1, keepdims=True)
        variance = np.square(centred).mean(axis=1, keepdims=True)
        standard = centred / np.sqrt(variance + self.architecture.epsilon)
        return standard * self._final_scale + self._final_shift


class Passage:
    """One image on its way through a network's layers."""

    def __init__(self, network: Network, rgb: np.ndarray, kept: np.ndarray | None = None) -> None:
        self._network = network
        self._leading = 1 + network.architecture.registers
        self.grid = network.embedding.grid(rgb)
        self.depth = 0  #: the number of layers passed
        #: (m,) the flat indices in the grid of the patches that entered
        self.places = np.flatnonzero(np.ones(self.grid) if kept is None else kept)
        self.states = network.embedding.tokens(rgb, self.places)  #: (leading + m, width)
        self.attention = np.zeros(len(self.places), np.float32)  #: (m,) in the latest layer

    @property
    def patches(self) -> np.ndarray:
        """(m, width), as the latest layer left them."""
        return self.states[self._leading :]

    def advance(self, depth: int) -> None:
        """Go on until this many layers are passed."""
        while self.depth < depth:
            self._step(len(self.states))

    def summary(self) -> np.ndarray:
        """Finish, working out only the class token in the last layer."""
        self.advance(self._network.depth - 1)
        self._step(rows=1)
        return self._network.normalised(self.states)[0]

    def tokens(self) -> Tokens:
        """Finish, working out every token."""
        self.advance(self._network.depth)
        states = self._network.normalised(self.states)
        patches = unit(states[self._leading :])
        return Tokens(states[0].copy(), self._on_grid(patches), self._on_grid(self.attention))

    def _step(self, rows: int) -> None:
        inputs = {"tokens": self.states[None], "rows": np.array([rows], np.int64)}
        states, attention = self._network.layers[self.depth].run(None, inputs)
        self.states, self.attention = states[0], attention[self._leading :]
        self.depth += 1

    def _on_grid(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros((self.grid[0] * self.grid[1], *values.shape[1:]), np.float32)
        spread[self.places] = values
        return spread.reshape(*self.grid, *values.shape[1:])


_loading = threading.Lock()


def load(name: str, revision: str | None, precision: runtime.Precision) -> Network:
    """The network, built once for each process."""
    with _loading:
        return _load(name, revision, precision)


@functools.lru_cache(maxsize=4)
def _load(name: str, revision: str | None, precision: runtime.Precision) -> Network:
    return Network(sources.locate(name, revision), name, precision)


@functools.lru_cache(maxsize=16)
def architecture_of(name: str, revision: str | None) -> Architecture:
    """A network's sizes, without building it."""
    return Architecture.read(sources.locate(name, revision), name)
