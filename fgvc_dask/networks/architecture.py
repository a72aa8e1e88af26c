"""The networks that can run here, as their configuration files describe them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fgvc_dask.errors import Error

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"

_DINOV2 = {"layer_norm_eps": 1e-6, "patch_size": 14}
#: Each supported ``model_type``, and what it means by a setting that is left out.
_FAMILIES: dict[str, dict[str, Any]] = {
    "dinov2": _DINOV2,
    "dinov2_with_registers": _DINOV2 | {"num_register_tokens": 4, "patch_size": 16},
    "vit": {"layer_norm_eps": 1e-12, "patch_size": 16},
}
_SHARED = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12}
_REQUIRED = {"hidden_act": "gelu", "num_channels": 3}


@dataclass(frozen=True)
class Architecture:
    family: str
    width: int  #: of a token
    depth: int  #: the number of layers
    heads: int
    patch_size: int
    registers: int  #: tokens after the class token that stand for no patch
    gated: bool  #: whether the feed-forward step is SwiGLU, not GELU
    epsilon: float  #: of the layer norms

    def __post_init__(self) -> None:
        if min(self.width, self.depth, self.heads, self.patch_size) < 1 or self.width % self.heads:
            raise ValueError

    @classmethod
    def read(cls, folder: Path, name: str) -> Architecture:
        """From a model's folder. ``name`` is what messages call the model."""
        given = read_json(folder / CONFIG, name)
        family = str(given.get("model_type"))
        if family not in _FAMILIES:
            raise Error(
                f"The model {name} is of the type {family!r}, which is not supported: "
                "choose DINOv2, with or without registers, or ViT."
            )
        for key, required in _REQUIRED.items():
            if given.get(key, required) != required:
                raise Error(
                    f"The model {name} has {key} = {given[key]!r}, which is not supported: "
                    f"choose one with {required!r}."
                )
        config = _SHARED | _FAMILIES[family] | given
        has_registers = family == "dinov2_with_registers"
        try:
            return cls(
                family=family,
                width=int(config["hidden_size"]),
                depth=int(config["num_hidden_layers"]),
                heads=int(config["num_attention_heads"]),
                patch_size=int(config["patch_size"]),
                registers=int(config["num_register_tokens"]) if has_registers else 0,
                gated=bool(config.get("use_swiglu_ffn")),
                epsilon=float(config["layer_norm_eps"]),
            )
        except TypeError, ValueError:
            raise Error(
                f"The {CONFIG} of the model {name} has sizes that cannot be used: "
                "choose a model with square patches, as transformers saves it."
            ) from None


def pixel_scaling(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread (3,) that turn levels of 0 to 255 into a network's input."""
    given = read_json(folder / PREPROCESSOR, name)
    try:
        factor = given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1
        normalises = given.get("do_normalize", True)
        mean, spread = (given["image_mean"], given["image_std"]) if normalises else (0, 1)
        return np.full(3, mean, np.float32) / factor, np.full(3, spread, np.float32) / factor
    except KeyError, TypeError, ValueError:
        raise Error(
            f"The {PREPROCESSOR} of the model {name} gives no image_mean and image_std for "
            "three colours: add those that it was trained with."
        ) from None


def read_json(path: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise Error(
            f"The model {name} has no {path.name}: "
            "save both the model and its image processor with save_pretrained."
        ) from None
    except OSError, TypeError, ValueError:
        raise Error(
            f"The {path.name} of the model {name} cannot be read: save or download it again."
        ) from None
