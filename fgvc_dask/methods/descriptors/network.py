"""Features from a pretrained vision network. torch is imported only when one is used."""

import functools
import hashlib
import importlib.util
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from fgvc_dask.errors import Error

_loading = threading.Lock()


@dataclass(frozen=True)
class Tokens:
    """The last layer's view of one image."""

    summary: np.ndarray  #: (d,) the class token
    patches: np.ndarray  #: (h, w, d), each of unit length
    attention: np.ndarray  #: (h, w) of the class token on each patch, averaged over heads

    def objectness(self) -> np.ndarray:
        """(h, w) in 0..1: high where the class token looks, and the border looks different."""
        from skimage.filters import threshold_otsu  # slow to import

        patches = self.patches
        border = np.concatenate([patches[0], patches[-1], patches[1:-1, 0], patches[1:-1, -1]])
        nearest = np.sort(patches @ border.T)[..., -max(len(border) // 4, 1) :]
        contrast, looked_at = -nearest.mean(axis=-1), np.log(self.attention + 1e-9)
        unlike_border = (contrast - threshold_otsu(contrast.ravel())) / (contrast.std() + 1e-6)
        return expit(3 * (looked_at - threshold_otsu(looked_at.ravel()))) * expit(4 * unlike_border)


class Network:
    """A vision transformer with a class token, such as DINOv2 or ViT. Get one with `load`."""

    def __init__(self, name: str, revision: str | None) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        # bfloat16 is over twice as fast where the processor has it, and far slower where not.
        native = self._device == "cpu" and torch.cpu._is_avx512_bf16_supported()
        self._dtype = torch.bfloat16 if native else torch.float32
        model = transformers.AutoModel.from_pretrained(name, revision=revision, dtype=self._dtype)
        self._model = model.to(self._device).eval()
        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(
            name, revision=revision
        )
        self._mean, self._std = (255 * np.float32(settings[k]) for k in ("image_mean", "image_std"))

        queries, keys = (
            [module for path, module in model.named_modules() if path.endswith(ends)]
            for ends in ((".q_proj", ".query"), (".k_proj", ".key"))
        )
        if not queries or not hasattr(model.config, "patch_size"):
            raise Error(f"{name} is not a vision transformer: choose one such as DINOv2 or ViT.")
        self.patch_size: int = model.config.patch_size
        self.width: int = model.config.hidden_size
        self._seen = threading.local()
        for role, module in (("query", queries[-1]), ("key", keys[-1])):
            module.register_forward_hook(lambda _, __, out, r=role: setattr(self._seen, r, out))

    def tokens(self, batch: np.ndarray) -> list[Tokens]:
        """Run on uint8 images (n, H, W, 3). Pixels past the last whole patch are ignored."""
        import torch

        n, h, w = len(batch), batch.shape[1] // self.patch_size, batch.shape[2] // self.patch_size
        pixels = torch.from_numpy((batch - self._mean) / self._std).permute(0, 3, 1, 2)
        with torch.inference_mode():
            pixels = pixels.to(self._device, self._dtype)
            last = self._model(pixels, interpolate_pos_encoding=True).last_hidden_state.float()
            patches = torch.nn.functional.normalize(last[:, -h * w :], dim=-1)
            attention = self._class_attention()[:, -h * w :]
        parts = (last[:, 0].clone(), patches.reshape(n, h, w, -1), attention.reshape(n, h, w))
        return [Tokens(*image) for image in zip(*(p.cpu().numpy() for p in parts), strict=True)]

    def _class_attention(self) -> Any:
        """One row of the last layer's attention: asking for all of it would slow every layer."""
        heads = self._model.config.num_attention_heads
        query = self._seen.query[:, :1].float().unflatten(-1, (heads, -1))
        keys = self._seen.key.float().unflatten(-1, (heads, -1))
        return ((query * keys).sum(-1) / keys.shape[-1] ** 0.5).softmax(dim=1).mean(-1)


def load(name: str, revision: str) -> Network:
    """The network that `pin` gave, loaded once for each process."""
    with _loading:
        return _load(name, revision)


@functools.cache
def _load(name: str, revision: str) -> Network:
    _require_extra()
    if not revision.startswith("sha256:"):
        return Network(name, revision)
    if not Path(name).is_dir() or pin(name)[1] != revision:
        raise Error(f"The model folder {name} is missing or has changed: put the original back.")
    return Network(name, None)


def pin(name: str, revision: str | None = None) -> tuple[str, str]:
    """A model's name and revision as they mean the same on every worker.

    That is a commit on the hub, or a folder's absolute path and a digest of its weights.
    """
    _require_extra()
    from huggingface_hub import hf_hub_download

    if (folder := Path(name).expanduser()).is_dir():
        digest = hashlib.sha256()
        for path in sorted(folder.glob("*.safetensors")):
            digest.update(path.read_bytes())
        return str(folder.absolute()), f"sha256:{digest.hexdigest()}"
    try:
        return name, Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except (OSError, ValueError) as error:
        raise Error(
            f"The model {name} is not a folder and cannot be downloaded "
            f"({type(error).__name__}): check its name and the network."
        ) from error


def _require_extra() -> None:
    if not all(importlib.util.find_spec(module) for module in ("torch", "transformers")):
        raise Error(
            "This recipe needs torch and transformers: install the deep extra, with "
            'pip install ".[deep]" in a clone of fgvc-dask.'
        )
