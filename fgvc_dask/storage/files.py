"""Bytes in and out, at a location that is a local path or a URL such as ``s3://bucket/key``."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import fsspec

from fgvc_dask.errors import Error

Location = str | os.PathLike[str]
_URL = re.compile(r"([a-z][a-z0-9+]+)://")
_SYSTEM_NAMES = {
    "$recycle.bin", "@eadir", "__macosx", "__pycache__", "desktop.ini", "lost+found",
    "system volume information", "thumbs.db",
}  # fmt: skip


class Entry(NamedTuple):
    """A file or folder in a listing."""

    location: str
    name: str
    is_folder: bool
    size: int
    stamp: str  #: changes when the file does; empty for a link to nothing


def absolute(location: Location) -> str:
    """The location as it means the same on every worker, whatever its working directory."""
    text = os.fspath(location).removeprefix("file://")
    if not _URL.match(text):
        return Path(os.path.normpath(Path(text).expanduser().absolute())).as_posix()
    if re.match(r"[^/]*//([^/]*:.*@|[^/]*@)", text):
        raise Error("A URL may not hold credentials: put them in the environment or ~/.aws.")
    return text.rstrip("/")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def read(location: str) -> bytes:
    """A file's bytes. Raises FileNotFoundError where there is none."""
    with _reaching(location, "read") as fs:
        return fs.cat_file(location)


def write(location: str, data: bytes, *, only_new: bool = False) -> None:
    """Write a file whole or not at all. With ``only_new``, raise FileExistsError if it exists."""
    with _reaching(location, "write") as fs:
        if is_url(location):
            if only_new and fs.exists(location):  # servers word their own refusals differently
                raise FileExistsError(location)
            fs.pipe_file(location, data, mode="create" if only_new else "overwrite")
            return
        path = Path(location)
        path.parent.mkdir(parents=True, exist_ok=True)
        if only_new:
            with path.open("xb") as file:
                file.write(data)
            return
        partial = path.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def remove(location: str) -> None:
    """Delete a file, or a folder with all that it holds, if it exists."""
    with _reaching(location, "delete") as fs, suppress(FileNotFoundError):
        if is_url(location):
            for key in fs.find(location):  # `rm` would read brackets in a name as a pattern
                fs.rm_file(key)
        else:
            fs.rm(location, recursive=True)


def entry(location: str) -> Entry | None:
    """What is at a location, if anything."""
    with _reaching(location, "read") as fs, suppress(FileNotFoundError):
        return _entry(location, fs.info(location))
    return None


def entries(folder: str) -> list[Entry]:
    """A folder's files and folders by name, without hidden and system ones. Empty if absent."""
    found = []
    with _reaching(folder, "list") as fs, suppress(FileNotFoundError):
        for info in fs.ls(folder, detail=True):
            name = info["name"].rsplit("/", 1)[-1]
            if name and not name.startswith(".") and name.lower() not in _SYSTEM_NAMES:
                found.append(_entry(f"{folder}/{name}", info))
    return sorted(found)


def walk(folder: str, _above: tuple[str, ...] = ()) -> Iterator[Entry]:
    """Every file below a folder, as `entries` sees them. Links are followed, but not in circles."""
    real = folder if is_url(folder) else os.path.realpath(folder)
    for found in entries(folder) if real not in _above else ():
        if found.is_folder:
            yield from walk(found.location, (*_above, real))
        else:
            yield found


def _entry(location: str, info: dict) -> Entry:
    if info.get("islink"):  # which is described as what it points to
        target, name = os.path.realpath(location), location.rsplit("/", 1)[-1]
        found = entry(target) if Path(target).exists() else None
        return (found or Entry("", "", False, 0, ""))._replace(location=location, name=name)
    version = info.get("ETag") or f"{info.get('mtime')} {info.get('created')} {info.get('mode')}"
    name, size = location.rsplit("/", 1)[-1], info.get("size") or 0
    return Entry(location, name, info["type"] == "directory", size, f"{size} {version}")


@contextmanager
def _reaching(location: str, verb: str) -> Iterator[fsspec.AbstractFileSystem]:
    """The location's file system, with its failures put as sentences that name the location."""
    url = _URL.match(location)
    try:
        yield fsspec.filesystem(url[1] if url else "file", use_listings_cache=False)
    except (FileNotFoundError, FileExistsError):
        raise
    except Exception as error:  # each file system has its own kinds
        cause = (getattr(error, "strerror", None) or str(error)).rstrip(".")
        raise Error(
            f"Cannot {verb} {location} ({cause}): put that right and run the same command again."
        ) from error
