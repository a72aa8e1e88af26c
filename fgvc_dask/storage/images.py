"""Lists of image files, and what is known of each."""

import dataclasses
import hashlib
import math
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fgvc_dask.errors import RAW_FILE, Error, OutOfMemory, UnreadableImage
from fgvc_dask.storage import files, limits, pictures
from fgvc_dask.storage.files import Entry
from fgvc_dask.storage.pictures import Picture

NO_BOX = (math.nan,) * 4
_DIGEST_PIXELS = 150_000  # enough to tell pictures apart, and quick to decode from a large JPEG


class Findings(NamedTuple):
    """The fields of an `Image` that only decoding it can fill."""

    error: str
    digest: str = ""
    checksum: int = 0
    width: int = 0
    height: int = 0


@dataclass(frozen=True, slots=True)
class Image:
    """One image file."""

    path: str  #: absolute, or a URL
    name: str  #: the path as the user knows it, such as from the data set's folder
    label: str = ""  #: its class, or its group
    split: str = ""
    box: tuple[float, ...] = NO_BOX  #: ``x, y, width, height`` in the upright image's pixels
    stamp: str = ""  #: the file's size and time when it was listed
    error: str = ""  #: why it is left out
    digest: str = ""  #: of its pixels; this and the rest are found by `probe`
    checksum: int = 0  #: CRC-32 of the file
    width: int = 0
    height: int = 0
    group: str = ""  #: the user's name for images that no split may part, such as one specimen's

    @classmethod
    def listed(cls, file: Entry, name: str, **known: Any) -> "Image":
        path, name = printable(file.location), printable(name)
        error = ""
        if path != file.location:
            error = "its name is not valid Unicode, so rename it"
        elif not file.stamp:
            error = "it is a link to nothing"
        elif file.name.lower().endswith(pictures.RAW_SUFFIXES):
            error = RAW_FILE
        elif file.size > limits.MAX_BYTES:
            error = limits.FILE_TOO_LARGE
        elif not file.size and not files.is_url(path):  # or a pipe, which would never end
            error = "the file is empty"
        return cls(path, name, stamp=file.stamp, error=error, **known)

    @property
    def has_box(self) -> bool:
        return not math.isnan(self.box[0])

    def load(self, enough_pixels: float = math.inf) -> Picture:
        """Decode the file, with at least this many pixels in its box if it has them.

        It must still be the file that was probed, if it was.
        """
        data = self._read()
        if self.digest and zlib.crc32(data) != self.checksum:
            raise Error(f"{self.path} changed during the run: run the same command again.")
        return self._decode(data, enough_pixels)

    def load_vouched(self, store: str, enough_pixels: float = math.inf) -> Picture:
        """`load`, for an image that is named by the ``store`` at this location, not by the user.

        Whoever wrote the store chose the path. So only the store's own bucket or host is asked,
        and only the pixels that the store has a digest of are given. Raises `UnreadableImage`.
        """
        if self.error or not self.digest:
            raise UnreadableImage(self.error or "the store has no digest of it")
        if _host(self.path) not in ("", _host(store)):
            raise UnreadableImage("it is on another host than the store")
        try:
            file = files.entry(self.path)
            if file is None or not 0 < file.size <= limits.MAX_BYTES:
                raise FileNotFoundError
            data = files.read(self.path, first=file.size)
        except (Error, FileNotFoundError):
            raise UnreadableImage("it is not there") from None
        for srgb in (True, False):  # a store of version 0.1 digests pixels without their profile
            picture = pictures.decode(data, _DIGEST_PIXELS, srgb=srgb)
            if _digest(picture) == self.digest:
                will_do = srgb and enough_pixels <= _DIGEST_PIXELS and not self.has_box
                return picture if will_do else self._decode(data, enough_pixels)
        raise UnreadableImage("it has changed since the store was made")

    def probe(self) -> Findings:
        """The digest and size of its pixels, or the reason that it has none."""
        try:
            data = self._read()
            picture = pictures.decode(data, _DIGEST_PIXELS)
        except UnreadableImage as error:
            return Findings(str(error))
        return Findings("", _digest(picture), zlib.crc32(data), picture.width, picture.height)

    def left_out(self, reason: str) -> "Image":
        return dataclasses.replace(self, error=reason)

    def rng(self) -> np.random.Generator:
        """A generator seeded by the pixels, and so the same under any name, order or worker."""
        return np.random.default_rng(int(self.digest, 16))

    def _decode(self, data: bytes, enough_pixels: float) -> Picture:
        boxed = self.box[2] * self.box[3] if self.has_box else math.inf
        return pictures.decode(data, enough_pixels, of=boxed)

    def _read(self) -> bytes:
        if self.error:
            raise UnreadableImage(self.error)
        try:
            return files.read(self.path)
        except MemoryError:
            raise OutOfMemory from None
        except FileNotFoundError:
            raise Error(
                f"{self.path} was listed but cannot be found: check that it is still there, and "
                "that every worker sees the images at the same path or URL."
            ) from None
        except Error as error:
            if isinstance(error.__cause__, PermissionError) and not files.is_url(self.path):
                raise UnreadableImage("no permission to read it") from None
            raise


def _digest(picture: Picture) -> str:
    digest = hashlib.sha256(f"{picture.width} {picture.height}".encode())
    digest.update(picture.rgb.data)
    return digest.hexdigest()[:24]


def _host(location: str) -> str:
    """What must be asked for a file: a bucket, a server or a Windows share. Empty for a disk."""
    parts = location.replace("\\", "/").split("/")
    is_share = parts[:2] in (["", ""], ["", "??"])
    return "/".join(parts[:4]) if is_share else files.origin(location)


def printable(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 spelt out."""
    if name.isascii():
        return name
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
