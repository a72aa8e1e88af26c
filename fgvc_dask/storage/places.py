"""Where a location really is, whatever links lead to it."""

import os
import posixpath
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path

from fgvc_dask.errors import Error
from fgvc_dask.storage import files

LONGEST_NAME = 255  #: in bytes, on the usual file systems


def real(location: str) -> str:
    """With every symbolic link followed. It need not exist."""
    return location if files.is_url(location) else Path(os.path.realpath(location)).as_posix()


def identity(location: str) -> Hashable:
    """A value that all the names of one file share, its hard links among them."""
    if not files.is_url(location):
        with suppress(OSError, ValueError):
            status = Path(location).stat()
            return status.st_dev, status.st_ino
    return location


def is_taken(location: str) -> bool:
    """Whether anything is there, if only a link to nothing."""
    if files.is_url(location):
        return files.entry(location) is not None
    return os.path.lexists(location)


def is_file(location: str) -> bool:
    """Whether it is an ordinary file, as a folder, a pipe and a device are not."""
    if files.is_url(location):
        found = files.entry(location)
        return found is not None and not found.is_folder
    return Path(location).is_file()


def is_within(location: str, folder: str) -> bool:
    """Whether a location is the folder, or lies below it, going by their text."""
    return f"{location}/".startswith(f"{folder.rstrip('/')}/")


def upwards(location: str) -> Iterator[str]:
    """The location, and then each folder that holds it, as far as the root or the bucket."""
    yield location
    above = posixpath.dirname(location)
    if above not in (location, "") and not above.endswith(":"):
        yield from upwards(above)


def is_store(folder: str) -> bool:
    """Whether a folder is the root of one of our stores, even one whose metadata was cut short."""
    metadata = f"{folder}/zarr.json"
    with suppress(Error, OSError):  # the folders above the user's own may be closed to them
        if is_file(metadata):
            text = files.read(metadata)
            return not text or b'"fgvc-dask"' in text
    return False


def check_writable(folder: str) -> None:
    """Refuse a local folder that could not be made, or written in."""
    if files.is_url(folder):
        return
    nearest = next(filter(is_taken, upwards(folder)), folder)
    if not Path(nearest).is_dir():
        raise Error(f"{nearest} is not a folder, so nothing can go in it: choose another path.")
    if not os.access(nearest, os.W_OK):
        raise Error(f"There is no permission to write in {nearest}: choose another folder.")
