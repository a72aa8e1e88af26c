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
from fgvc_dask.storage.pictures import Picture, PictureFile, reduction_for
from fgvc_dask.storage.scratch import Scratch

NO_BOX = (math.nan,) * 4
_DIGEST_PIXELS = 150_000  # enough to tell pictures apart
_LARGE = 4 * _DIGEST_PIXELS  # so many pixels are slower to decode than to keep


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
    def listed(cls, file: Entry, name: str, **known: Any) -> Image:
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

    def load(self, enough_pixels: float = math.inf, scratch: Scratch | None = None) -> Picture:
        """Decode the file, with at least this many pixels in its box if it has them.

        It must still be the file that was probed, if it was, unless `probe` kept its picture.
        """
        if scratch and (pixels := self.width * self.height) >= _LARGE:
            name = _kept_name(self.digest, self.checksum, self._reduction(pixels, enough_pixels))
            if (rgb := scratch.kept(name)) is not None:
                return Picture(rgb, self.width, self.height)
        data = self._read()
        if self.digest and zlib.crc32(data) != self.checksum:
            raise Error(f"{self.path} changed during the run: run the same command again.")
        return self._picture(PictureFile(data), enough_pixels)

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
        except Error, FileNotFoundError:
            raise UnreadableImage("it is not there") from None
        opened = PictureFile(data)
        picture = self._picture(opened, max(enough_pixels, _DIGEST_PIXELS))
        if self.digest == _digest(opened) or self.digest == _first_releases_digest(data):
            return picture
        raise UnreadableImage("it has changed since the store was made")

    def probe(self, enough_pixels: float = math.inf, scratch: Scratch | None = None) -> Findings:
        """The digest and size of its pixels, or the reason that it has none.

        A large picture is kept in ``scratch`` for `load`, so that it need not be decoded again.
        """
        try:
            data = self._read()
            file = PictureFile(data)
            keeping = scratch if scratch and file.pixels >= _LARGE and scratch.has_room() else None
            reduction = self._reduction(file.pixels, enough_pixels if keeping else _DIGEST_PIXELS)
            picture = file.picture(reduction)
            digest, checksum = _digest(file), zlib.crc32(data)
        except UnreadableImage as error:
            return Findings(str(error))
        if keeping:
            keeping.keep(_kept_name(digest, checksum, reduction), picture.rgb)
        return Findings("", digest, checksum, picture.width, picture.height)

    def left_out(self, reason: str) -> Image:
        return dataclasses.replace(self, error=reason)

    def rng(self) -> np.random.Generator:
        """A generator seeded by the pixels, and so the same under any name, order or worker."""
        return np.random.default_rng(int(self.digest, 16))

    def _picture(self, file: PictureFile, enough_pixels: float) -> Picture:
        return file.picture(self._reduction(file.pixels, enough_pixels))

    def _reduction(self, pixels: int, enough_pixels: float) -> int:
        boxed = self.box[2] * self.box[3] if self.has_box else math.inf
        return reduction_for(min(pixels, boxed), enough_pixels)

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


def _digest(file: PictureFile) -> str:
    """Of its pixels. Each size of a large JPEG is a decoding of its own, so its data stands in."""
    if file.is_jpeg and file.pixels >= _LARGE:
        return hashlib.sha256(file.jpeg_essence()).hexdigest()[:24]
    return _pixel_digest(file, srgb=True)


def _first_releases_digest(data: bytes) -> str:
    return _pixel_digest(PictureFile(data), srgb=False)


def _pixel_digest(file: PictureFile, srgb: bool) -> str:
    picture = file.picture(reduction_for(file.pixels, _DIGEST_PIXELS), srgb=srgb)
    digest = hashlib.sha256(f"{picture.width} {picture.height}".encode())
    digest.update(picture.rgb.data)
    return digest.hexdigest()[:24]


def _kept_name(digest: str, checksum: int, reduction: int) -> str:
    return f"{digest}-{checksum}-{reduction}.npy"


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
