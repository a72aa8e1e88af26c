"""The user's own masks of a few images, which those images keep and their groups learn from."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.storage.catalogue import Catalogue, text_keys
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.stages import key_of
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.truth import MaskFolder, TrueMask, check_size

EXAMPLES = "examples"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examples:
    masks: dict[tuple[str, str], TrueMask] = field(default_factory=dict)  #: by path and group

    @classmethod
    def of(cls, folder: MaskFolder | None, listed: Catalogue) -> Self:
        if folder is None:
            return cls()
        if unused := folder.unused:
            log.warning("%d examples are named after no image, such as %s", len(unused), unused[0])
        return cls({(listed.path[row], listed.label[row]): m for row, m in folder.masks.items()})

    def by_row(self, images: Catalogue) -> dict[int, TrueMask]:
        """Those of the usable images, in rising order."""
        if not self.masks:
            return {}
        wanted = text_keys(*zip(*self.masks, strict=True))
        is_example = np.isin(text_keys(images.path, images.label), wanted)
        rows = np.flatnonzero(is_example & images.usable).tolist()
        return {row: self.masks[images.path[row], images.label[row]] for row in rows}

    def key(self, images: Catalogue) -> str:
        """The same wherever the files are, and in any order."""
        found = self.by_row(images).items()
        return key_of(sorted((images.label[r], images.digest[r], m.digest) for r, m in found))

    def differ_from(self, store: Store, images: Catalogue) -> bool:
        """Whether a finished store was taught otherwise. Its lesson is not dropped unasked."""
        if not store.has(EXAMPLES):
            return bool(self.masks)
        if not self.masks:
            raise Error(
                f"{store.location} was made with examples: pass --examples again, or pass "
                "--overwrite to do without them."
            )
        return store.stage(EXAMPLES).key != key_of(self.key(images))


def load_example(example: TrueMask, image: Image) -> np.ndarray:
    mask, _ = example.load()
    check_size(example.location, mask, image.name, (image.width, image.height))
    return np.ascontiguousarray(mask)


def with_example_keys(keys: np.ndarray, examples: Mapping[int, TrueMask]) -> np.ndarray:
    """Keys of what rows are made from, but an example's results depend on its mask alone."""
    keys = keys.copy()
    keys[list(examples)] = [int(example.digest[:15], 16) for example in examples.values()]
    return keys
