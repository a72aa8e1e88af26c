"""The few messages of ONNX's file format that a layer needs, as protocol buffers.

The ``onnx`` package writes the same, but importing it takes longer than building a whole network.
Field numbers are those of its ``onnx.proto``.
"""

import struct
from collections.abc import Mapping, Sequence

import numpy as np

_ELEMENT_TYPES = {"float32": 1, "int8": 3, "int64": 7}
_FLOAT_ATTRIBUTE, _INTEGER_ATTRIBUTE = 1, 2
_FORMAT_VERSION = 8


def constant(name: str, array: np.ndarray) -> bytes:
    """A TensorProto."""
    shape = [_field(1, length) for length in array.shape]
    element_type = _field(2, _ELEMENT_TYPES[array.dtype.name])
    return b"".join([*shape, element_type, _field(8, name), _field(9, array.tobytes())])


def variable(name: str, dtype: str) -> bytes:
    """A ValueInfoProto for a tensor of any shape."""
    tensor_type = _field(1, _field(1, _ELEMENT_TYPES[dtype]))
    return _field(1, name) + _field(2, tensor_type)


def node(
    operator: str, domain: str, inputs: Sequence[str], output: str, attributes: Mapping[str, float]
) -> bytes:
    """A NodeProto."""
    fields = [_field(1, name) for name in inputs]
    fields += [_field(2, output), _field(4, operator), _field(7, domain)]
    fields += [_field(5, _attribute(name, value)) for name, value in attributes.items()]
    return b"".join(fields)


def model(
    nodes: Sequence[bytes],
    constants: Sequence[bytes],
    inputs: Sequence[bytes],
    outputs: Sequence[bytes],
    versions: Mapping[str, int],
) -> bytes:
    """A ModelProto of one graph. ``versions`` has that of each domain of operators."""
    parts = {1: nodes, 5: constants, 11: inputs, 12: outputs}
    graph = [_field(number, item) for number, items in parts.items() for item in items]
    fields = [_field(1, _FORMAT_VERSION), _field(7, b"".join([_field(2, "graph"), *graph]))]
    fields += [_field(8, _field(1, domain) + _field(2, n)) for domain, n in versions.items()]
    return b"".join(fields)


def _attribute(name: str, value: float) -> bytes:
    if isinstance(value, float):
        return _field(1, name) + _field(2, value) + _field(20, _FLOAT_ATTRIBUTE)
    return _field(1, name) + _field(3, value) + _field(20, _INTEGER_ATTRIBUTE)


def _field(number: int, value: float | str | bytes) -> bytes:
    """The low three bits of a field's tag say how its value is laid out."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    """Seven bits a byte, lowest first. The top bit says that more follow."""
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)
