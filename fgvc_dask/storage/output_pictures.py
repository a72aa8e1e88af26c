"""An output that is a folder of PNG files: masks, cut-outs or heat maps.

Each file carries a seal, which shows that it is unchanged, so workers write with no word between
them. A hidden index in the folder says which names are ours, and which image each was made from.
"""

import functools
import hashlib
import json
import logging
import os
import posixpath
import struct
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, pictures, places
from fgvc_dask.storage.output_files import not_ours
from fgvc_dask.storage.picture_names import HEAT_MAP, stays_inside

MASKS, CUTOUTS, HEAT_MAPS = "masks", "cut-outs", "heat-maps"
_HEADER = 33  # bytes of a PNG file's signature and first chunk, which the seal follows
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class OutputPicture:
    """One file of a `PictureFolder`, small enough for a task to carry."""

    location: str
    kind: str
    overwrite: bool

    def write(self, pixels: np.ndarray) -> None:
        """Write uint8 grey, RGB or RGBA pixels."""
        if not self.overwrite and places.is_taken(self.location) and not self.is_unchanged():
            raise not_ours(self.location, changed=True)  # while the work went on
        png = _sealed(pictures.encode(pixels, "PNG"), self.kind)
        files.write(self.location, png, sync=False)

    def discard(self) -> None:
        """Delete the file, if it is ours and unchanged."""
        if self.is_unchanged():
            files.remove(self.location)

    def is_unchanged(self) -> bool:
        if not places.is_file(self.location):
            return False
        png = files.read(self.location)
        unsealed = png[:_HEADER] + png[_HEADER + len(_seal(b"", self.kind)) :]
        return png == _sealed(unsealed, self.kind)


@dataclass(frozen=True)
class PictureFolder:
    """Index it by an image's row for its `OutputPicture`, and write those within `filling`."""

    location: str
    kind: str
    overwrite: bool
    names: Sequence[str] = field(repr=False)  #: of each image's picture, from the folder
    sources: Collection[str] = field(repr=False)  #: each image's path; empty if it is no file
    #: Whether an earlier picture, given by its location and its image's path, is to be deleted.
    is_stale: Callable[[str, str], bool] = field(repr=False)

    def __getitem__(self, row: int) -> OutputPicture:
        return self.picture(self.names[row])

    def picture(self, name: str) -> OutputPicture:
        return OutputPicture(f"{self.location}/{name}", self.kind, self.overwrite)

    def index(self) -> dict[str, str]:
        """The pictures of earlier runs, each with its image's path from this folder."""
        return _read_index(self.location, self.kind)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Claim the names first, so that a killed run can be repeated, and tidy up afterwards."""
        current = dict(zip(self.names, map(self._relative, self.sources), strict=True))
        earlier = {name: source for name, source in self.index().items() if name not in current}
        self._write_index(earlier | current)
        yield
        for name, source in earlier.items():
            picture = self.picture(name)
            if source and self.is_stale(picture.location, self._absolute(source)):
                picture.discard()
                self._remove_empty_folders(posixpath.dirname(picture.location))
        kept = {name: earlier[name] for name in earlier if self._holds(name)}
        if len(kept) < len(earlier):
            self._write_index(kept | current)

    def _holds(self, name: str) -> bool:
        return places.is_taken(self.picture(name).location)

    def _write_index(self, index: dict[str, str]) -> None:
        files.write(_index_of(self.location, self.kind), json.dumps(index, indent=0).encode())

    def _relative(self, source: str) -> str:
        """So that a project may be moved as a whole."""
        if source and not files.is_url(source) and not files.is_url(self.location):
            with suppress(ValueError):  # on another drive
                return os.path.relpath(source, self.location)
        return source

    def _absolute(self, source: str) -> str:
        if files.is_url(source) or files.is_url(self.location):
            return source
        return files.absolute(Path(self.location, source))

    def _remove_empty_folders(self, folder: str) -> None:
        with suppress(OSError):
            while not files.is_url(folder) and folder != self.location:
                Path(folder).rmdir()
                folder = posixpath.dirname(folder)


def are_outputs(root: str, locations: Sequence[str]) -> np.ndarray:
    """Which of all the images found below a folder are our own pictures, mended or not.

    Masks and cut-outs are meant as images where ``root`` is their own folder, or has nothing else.
    Only folders of PNG files cost a read.
    """

    @functools.cache
    def indexed(folder: str) -> set[str]:
        names = (name for kind in (MASKS, CUTOUTS) for name in _read_index(folder, kind))
        return {f"{folder}/{name}" for name in names}

    @functools.cache
    def indexes_above(folder: str) -> list[set[str]]:
        below_root = (above for above in places.upwards(folder) if len(above) > len(root))
        return list(filter(None, map(indexed, below_root)))

    heat_maps, others = np.zeros((2, len(locations)), bool)
    for row, location in enumerate(locations):
        if location.endswith(".png"):
            indexes = indexes_above(location.rpartition("/")[0])
            heat_maps[row] = HEAT_MAP.search(location) is not None
            others[row] = any(location in index for index in indexes)
    ours = heat_maps if (heat_maps | others).all() else heat_maps | others
    if ours.any():
        example = locations[int(ours.argmax())]
        log.warning("Passed over %d pictures that fgvc-dask made, such as %s", ours.sum(), example)
    return ours


def _index_of(folder: str, kind: str) -> str:
    return f"{folder}/.fgvc-dask-{kind}"


def _read_index(folder: str, kind: str) -> dict[str, str]:
    """Empty where there is none that can be read, which makes every file the user's."""
    try:
        index = json.loads(files.read(_index_of(folder, kind)))
        return {name: str(source) for name, source in index.items() if stays_inside(name)}
    except Error, OSError, ValueError, AttributeError:
        return {}


def _sealed(png: bytes, kind: str) -> bytes:
    return png[:_HEADER] + _seal(png, kind) + png[_HEADER:]


def _seal(png: bytes, kind: str) -> bytes:
    """A text chunk with the digest of the rest of the file."""
    text = f"fgvc-dask\0{kind} {hashlib.sha256(png).hexdigest()[:24]}".encode()
    chunk = b"tEXt" + text
    return struct.pack(">I", len(text)) + chunk + struct.pack(">I", zlib.crc32(chunk))
