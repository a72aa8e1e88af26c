"""A list of images, held as columns so that a million of them need no Python object each."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgvc_dask.storage.images import NO_BOX, Image
from fgvc_dask.storage.zarr_files import TEXT

_AT_ONCE = 4096  # rows that are Python objects at a time
_DTYPES: dict[Any, Any] = {str: TEXT, int: np.int64}
_COLUMNS = {field.name: _DTYPES.get(field.type, np.float64) for field in dataclasses.fields(Image)}
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(eq=False, repr=False)
class Catalogue(Sequence[Image]):
    """A column for each field of `Image`. Indexing or iterating gives whole images."""

    path: np.ndarray
    name: np.ndarray
    label: np.ndarray
    split: np.ndarray
    box: np.ndarray
    stamp: np.ndarray
    error: np.ndarray
    digest: np.ndarray
    checksum: np.ndarray
    width: np.ndarray
    height: np.ndarray
    group: np.ndarray

    @classmethod
    def of(cls, images: Iterable[Image]) -> Catalogue:
        batches = itertools.batched(images, _AT_ONCE, strict=False)
        return cls.joined(map(_to_columns, batches))

    @classmethod
    def joined(cls, parts: Iterable[Mapping[str, np.ndarray]]) -> Catalogue:
        """From runs of rows, each as columns. One that a run lacks holds empty text."""
        columns = _to_columns([]) | {"box": np.empty((0, 4))}
        for part in parts:
            start, count = len(columns["path"]), len(part["path"])
            for name, column in columns.items():  # grown in place, so that none is held twice
                column.resize((start + count, *column.shape[1:]), refcheck=False)
                column[start:] = part.get(name, "")
        return cls(**columns)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _COLUMNS}

    @property
    def usable(self) -> np.ndarray:
        """Which images are not left out."""
        return self.error == ""

    @property
    def learned(self) -> np.ndarray:
        """Which images a classifier learns from."""
        return self.usable & (self.split != "test")

    def take(self, rows: np.ndarray | Sequence[int] | slice) -> Catalogue:
        """Some rows, by their numbers or by a mask. A slice shares this catalogue's memory."""
        return Catalogue(**{name: column[rows] for name, column in self.columns.items()})

    def reorder(self, rows: np.ndarray) -> None:
        """`take` in place, which holds only one column twice at a time."""
        for name in _COLUMNS:
            setattr(self, name, getattr(self, name)[rows])

    def contents(self) -> np.ndarray:
        """A uint64 for each image's pixels and box, which is all that its results depend on.

        It is 0 for an image that is left out.
        """
        contents = self.pixel_keys()
        for side in np.nan_to_num(self.box, nan=-1).T:
            contents = mixed(contents, side.view(np.uint64))
        return np.where(self.usable, contents, np.uint64(0))

    def pixel_keys(self) -> np.ndarray:
        """The start of each digest, as a uint64."""
        hexadecimal = self.digest.astype("S16").tobytes().replace(b"\0", b"0")
        return np.frombuffer(bytes.fromhex(hexadecimal.decode()), ">u8").astype(np.uint64)

    def __len__(self) -> int:
        return len(self.path)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return self.take(row)
        return next(iter(self.take([row])))

    def __iter__(self) -> Iterator[Image]:
        for start in range(0, len(self), _AT_ONCE):
            part = self.take(slice(start, start + _AT_ONCE))
            fields = {name: column.tolist() for name, column in part.columns.items()}
            fields["box"] = [NO_BOX if math.isnan(box[0]) else tuple(box) for box in fields["box"]]
            yield from itertools.starmap(Image, zip(*fields.values(), strict=True))


def mixed(keys: np.ndarray, more: np.ndarray | int) -> np.ndarray:
    """uint64 keys that depend on ``keys`` and on further whole numbers."""
    keys = (keys ^ (keys >> np.uint64(31))) * _ODD + np.asarray(more).astype(np.uint64)
    return (keys ^ (keys >> np.uint64(29))) * _ODD


def text_keys(*columns: Iterable) -> np.ndarray:
    """A uint64 for each row of some columns. They compare only within this process."""
    return np.fromiter(map(hash, zip(*columns, strict=True)), np.int64).view(np.uint64)


class KeyIndex:
    """Finds the rows of keys."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The first row that has each key, or −1."""
        if not len(self._sorted):
            return np.full(len(keys), -1)
        places = np.searchsorted(self._sorted, keys).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[places] == keys, self._order[places], -1)


def _to_columns(images: Sequence[Image]) -> dict[str, np.ndarray]:
    columns = {
        name: np.array([getattr(image, name) for image in images], dtype)
        for name, dtype in _COLUMNS.items()
    }
    return columns | {"box": columns["box"].reshape(-1, 4)}
