"""One layer of a transformer as an ONNX graph, in either precision.

Its inputs are ``tokens`` (1, n, width) and ``rows`` (1,). Its outputs are the first ``rows`` of
the next tokens, and the class token's attention (n,) to all that came in.
"""

from abc import ABC, abstractmethod

import numpy as np

from fgvc_dask.networks import onnx_format
from fgvc_dask.networks.architecture import Architecture
from fgvc_dask.networks.weights import LayerWeights, Linear

_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_VERSIONS = {"": 18, _RUNTIME: 1}
_TINY = np.float32(1e-12)
_LEAST_SCALE = np.array([0.2], np.float32)  # so that it covers GELU's lowest value, -0.17
Value = str | np.ndarray  #: an earlier node's output, or a constant


class LayerGraph(ABC):
    """What the precisions share."""

    def __init__(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._nodes: list[bytes] = []
        self._constants: list[bytes] = []

    def serialised(self, weights: LayerWeights) -> bytes:
        query, key, value = self._normed_linears("tokens", weights.query_key_value, "rows")
        heads = self._architecture.heads
        mixed = self._node(
            "MultiHeadAttention", query, key, value, domain=_RUNTIME, num_heads=heads
        )
        change = self._linear(mixed, weights.attended)
        tokens = self._node("Add", self._first("tokens", "rows"), change)
        change = self._feed_forward(tokens, weights)
        outputs = [self._node("Add", tokens, change), self._class_attention(query, key)]

        inputs = [onnx_format.variable("tokens", "float32"), onnx_format.variable("rows", "int64")]
        results = [onnx_format.variable(output, "float32") for output in outputs]
        return onnx_format.model(self._nodes, self._constants, inputs, results, _VERSIONS)

    @abstractmethod
    def _linear(self, x: str, linear: Linear) -> str: ...

    @abstractmethod
    def _gelu(self, x: str) -> str: ...

    def _contract(self, hidden: str, linear: Linear) -> str:
        return self._linear(hidden, linear)

    def _feed_forward(self, tokens: str, weights: LayerWeights) -> str:
        expanded = self._normed_linears(tokens, weights.expand)
        if self._architecture.gated:
            gate, value = expanded
            opened = self._node("Mul", gate, self._node("Sigmoid", gate))
            hidden = self._node("Mul", opened, value)
        else:
            hidden = self._gelu(*expanded)
        return self._contract(hidden, weights.contract)

    def _normed_linears(self, x: str, linears: list[Linear], rows: str | None = None) -> list[str]:
        """Each map of the normalised tokens. The first map takes only ``rows`` of them, if given.

        The norm scales each channel by the root of its weights' size, and the weights undo that.
        It changes nothing in float32. In 8 bits, it shares a channel's range between the two.
        """
        squares = np.sum([np.square(linear.weight).sum(axis=0) for linear in linears], axis=0)
        scale = (squares + _TINY) ** 0.25
        normed = self._node("LayerNormalization", x, scale, epsilon=self._architecture.epsilon)
        inputs = [normed] * len(linears)
        if rows:
            inputs[0] = self._first(normed, rows)
        return [
            self._linear(taken, Linear(linear.weight / scale, linear.bias))
            for taken, linear in zip(inputs, linears, strict=True)
        ]

    def _class_attention(self, query: str, key: str) -> str:
        """One row of the attention, averaged over heads. The fused operator keeps its own."""
        heads = self._architecture.heads
        head_width = self._architecture.width // heads
        by_head = np.eye(heads, dtype=np.float32).repeat(head_width, axis=1) / head_width**0.5
        queries = self._node("Mul", self._first(query, _integers(1)), by_head)
        logits = self._node("FusedMatMul", queries, key, domain=_RUNTIME, transB=1)
        shares = self._node("Softmax", logits)
        return self._node("ReduceMean", shares, _integers(0, 1), keepdims=0)

    def _first(self, x: str, rows: Value) -> str:
        return self._node("Slice", x, _integers(0), rows, _integers(1))

    def _node(self, operator: str, *inputs: Value, domain: str = "", **attributes: float) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}{len(self._nodes)}"
        self._nodes.append(onnx_format.node(operator, domain, names, output, attributes))
        return output

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(onnx_format.constant(name, array))
        return name


class Float32Graph(LayerGraph):
    def _linear(self, x: str, linear: Linear) -> str:
        return self._node("Add", self._node("MatMul", x, linear.weight.T), linear.bias)

    def _gelu(self, x: str) -> str:
        return self._node("Gelu", x, domain=_RUNTIME)


class Int8Graph(LayerGraph):
    """Weights are rounded once, and each input as it comes, on a scale from this image alone."""

    def _linear(self, x: str, linear: Linear) -> str:
        return self._product(x, linear.weight, linear.bias)

    def _gelu(self, x: str) -> str:
        return self._node("FastGelu", x, domain=_RUNTIME)

    def _contract(self, hidden: str, linear: Linear) -> str:
        """A few tokens' hidden values dwarf the rest, so each token has a scale of its own."""
        sizes = self._node("Abs", hidden) if self._architecture.gated else hidden
        largest = self._node("ReduceMax", sizes, _integers(-1))
        scale = self._node("Max", largest, _LEAST_SCALE)
        scaled = self._node("Mul", hidden, self._node("Reciprocal", scale))
        product = self._node("Mul", self._product(scaled, linear.weight), scale)
        return self._node("Add", product, linear.bias)

    def _product(self, x: str, weight: np.ndarray, bias: Value = "") -> str:
        integers, steps = quantised(weight)
        return self._node("DynamicQuantizeMatMul", x, integers.T, steps, "", bias, domain=_RUNTIME)


GRAPHS: dict[str, type[LayerGraph]] = {"float32": Float32Graph, "int8": Int8Graph}


def quantised(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (outputs, inputs) as int8, and each output's step.

    Without VNNI, x86 adds each two neighbouring products in 16 bits, and clips what overflows.
    No two neighbours here add up to more than 128, and 255 × 128 fits. So every processor gets
    the exact sum, with finer steps than if all weights gave up a bit.
    """
    pair_sums = weight[:, :-1:2] + weight[:, 1::2]
    largest = np.maximum(np.abs(weight).max(axis=1), np.abs(pair_sums).max(axis=1))
    steps = largest / 127 + _TINY
    return np.rint(weight / steps[:, None]).astype(np.int8), steps


def _integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)
