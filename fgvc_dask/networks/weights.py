"""A network's arrays, read from safetensors files into one layout for every family."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from fgvc_dask.errors import Error
from fgvc_dask.networks.architecture import Architecture
from fgvc_dask.networks.sources import weight_files


@dataclass(frozen=True)
class Linear:
    """``x @ weight.T + bias``"""

    weight: np.ndarray  #: (outputs, inputs)
    bias: np.ndarray  #: (outputs,)

    def after(self, scale: np.ndarray, shift: np.ndarray) -> Linear:
        """The same map, taking ``x`` where this one takes ``x * scale + shift``."""
        return Linear(self.weight * scale, self.bias + self.weight @ shift)

    def times(self, scale: np.ndarray) -> Linear:
        return Linear(self.weight * scale[:, None], self.bias * scale)

    def halves(self) -> list[Linear]:
        return list(map(Linear, np.split(self.weight, 2), np.split(self.bias, 2)))


@dataclass(frozen=True)
class LayerWeights:
    """With the layer norms' and layer scales' own weights folded into their neighbours."""

    query_key_value: list[Linear]
    attended: Linear  #: from the heads' outputs back to a token
    expand: list[Linear]  #: one for GELU; the gate and the value for SwiGLU
    contract: Linear


class Weights:
    """Arrays are read when they are asked for, so only one layer's need be in memory."""

    def __init__(self, folder: Path, name: str, architecture: Architecture) -> None:
        self._name, self._architecture = name, architecture
        self._places: dict[str, tuple[Path, str]] = {}
        prefix = f"{architecture.family}."  # which a model with a classifier on top has
        for path in weight_files(folder, name):
            try:
                with safe_open(path, "numpy") as file:
                    keys = file.keys()
            except OSError, SafetensorError:
                raise self.damaged(f"{path.name} cannot be read") from None
            self._places |= {key.removeprefix(prefix): (path, key) for key in keys}

    def array(self, key: str, *shape: int) -> np.ndarray:
        """An array of this shape, in which -1 stands for any length."""
        if key not in self._places:
            raise self.damaged(f"it has no {key}")
        path, stored_key = self._places[key]
        with safe_open(path, "numpy") as file:
            if file.get_slice(stored_key).get_dtype() == "BF16":
                import ml_dtypes  # noqa: F401  (teaches NumPy that type, and is slow to import)
            array = file.get_tensor(stored_key)
        pairs = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(wanted not in (-1, found) for wanted, found in pairs):
            raise self.damaged(f"{key} has the shape {array.shape}")
        if np.issubdtype(array.dtype, np.integer):
            raise self.damaged(f"{key} is already quantised")
        return array.astype(np.float32, copy=False)

    def norm(self, key: str) -> tuple[np.ndarray, np.ndarray]:
        """A layer norm's scale and shift."""
        width = self._architecture.width
        return self.array(f"{key}.weight", width), self.array(f"{key}.bias", width)

    def patch_embedding(self) -> Linear:
        """It takes a patch's values in an image's own order: row, column, colour."""
        key = "embeddings.patch_embeddings.projection"
        width, side = self._architecture.width, self._architecture.patch_size
        kernels = self.array(f"{key}.weight", width, 3, side, side)
        weight = kernels.transpose(0, 2, 3, 1).reshape(width, -1)
        return Linear(weight, self.array(f"{key}.bias", width))

    def layer(self, index: int) -> LayerWeights:
        root, width = f"encoder.layer.{index}", self._architecture.width
        is_vit = self._architecture.family == "vit"
        norms = ("layernorm_before", "layernorm_after") if is_vit else ("norm1", "norm2")
        first_norm, second_norm = (self.norm(f"{root}.{norm}") for norm in norms)

        query_key_value = [
            self._linear(f"{root}.attention.attention.{role}", width, width).after(*first_norm)
            for role in ("query", "key", "value")
        ]
        attended = self._linear(f"{root}.attention.output.dense", width, width)
        expand_key, contract_key = self._feed_forward_keys()
        expand = self._linear(f"{root}.{expand_key}", -1, width).after(*second_norm)
        parts = expand.halves() if self._architecture.gated else [expand]
        contract = self._linear(f"{root}.{contract_key}", width, len(parts[0].bias))
        if not is_vit:
            attended = attended.times(self.array(f"{root}.layer_scale1.lambda1", width))
            contract = contract.times(self.array(f"{root}.layer_scale2.lambda1", width))
        return LayerWeights(query_key_value, attended, parts, contract)

    def _feed_forward_keys(self) -> tuple[str, str]:
        if self._architecture.family == "vit":
            return "intermediate.dense", "output.dense"
        if self._architecture.gated:
            return "mlp.weights_in", "mlp.weights_out"
        return "mlp.fc1", "mlp.fc2"

    def _linear(self, key: str, outputs: int, inputs: int) -> Linear:
        weight = self.array(f"{key}.weight", outputs, inputs)
        if f"{key}.bias" not in self._places:
            return Linear(weight, np.zeros(len(weight), np.float32))
        return Linear(weight, self.array(f"{key}.bias", len(weight)))

    def damaged(self, cause: str) -> Error:
        return Error(
            f"The weights of the model {self._name} do not fit its configuration ({cause}): "
            "save it again with save_pretrained, or download it again."
        )
