"""Bytes in and out, at a location that is a local path or a URL such as ``s3://bucket/key``."""

import errno
import hashlib
import os
import posixpath
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fgvc_dask.errors import Error

Location = str | os.PathLike[str]
_URL = re.compile(r"([a-z][a-z0-9+]+)://")
_DRIVE = re.compile(r"[A-Za-z]:/")
_SYSTEM_NAMES = {
    "", "#recycle", "#snapshot", "$recycle.bin", ".@__thumb", ".appledouble", ".ipynb_checkpoints",
    ".thumbnails", "@eadir", "@recently-snapshot", "@recycle", "__macosx", "__pycache__",
    "desktop.ini", "ehthumbs.db", "icon\r", "lost+found", "system volume information", "thumbs.db",
}  # fmt: skip
_WINDOWS = os.name == "nt"
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # seconds between tries at a denied replacement


class Entry(NamedTuple):
    """A file or folder in a listing."""

    location: str
    name: str
    is_folder: bool
    size: int  #: 0 for all but regular files
    stamp: str  #: changes when the file does; empty for a link to nothing
    is_link: bool = False


def absolute(location: Location) -> str:
    """The location as it means the same on every worker, whatever its working directory."""
    text = os.fspath(location).removeprefix("file://")
    if not is_url(text):
        # `Path.expanduser` would raise on a file named like ``~a.png``.
        expanded = os.path.expanduser(text)  # noqa: PTH111
        return os.path.abspath(expanded).replace(os.sep, "/")  # noqa: PTH100
    if re.match(r"[^/]*//([^/]*:.*@|[^/]*@)", text):
        raise Error("A URL may not hold credentials: put them in the environment or ~/.aws.")
    return text.rstrip("/")


def join(folder: str, path: str) -> str:
    """Where a path leads from a folder, with ``.`` and ``..`` worked out, in a bucket too."""
    if is_url(path) or path.startswith(("/", "~/")):
        return absolute(path)
    if _DRIVE.match(path):
        return posixpath.normpath(path)
    if not is_url(folder):
        return posixpath.normpath(posixpath.join(folder, path))
    bucket = origin(folder)
    inside = folder.removeprefix(bucket)
    return bucket + posixpath.normpath(f"{inside}/{path}")


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def origin(location: str) -> str:
    """A URL's scheme with its bucket or host, such as ``s3://bucket``. Empty for a local path."""
    return "/".join(location.split("/")[:3]) if is_url(location) else ""


def read(location: str, first: int | None = None) -> bytes:
    """A file's bytes, or only the ``first`` so many. Raises FileNotFoundError if there is none."""
    with _explained(location, "read"):
        if is_url(location):
            return _remote(location).cat_file(location, end=first)
        with Path(location).open("rb") as file:
            return file.read(first)


def write(location: str, data: bytes, *, only_new: bool = False, sync: bool = True) -> None:
    """Write a file whole or not at all. With ``only_new``, raise FileExistsError if it exists.

    With ``sync``, it is on the disk when this returns, and so outlasts a power cut.
    """
    with _explained(location, "write"):
        if is_url(location):
            _upload(location, data, only_new)
            return
        path = Path(location)
        _make_folder(path.parent, sync)
        if only_new:
            with path.open("xb") as file:
                _fill(file, data, sync)
        else:
            _write_aside(path, data, sync)
        if sync:
            _sync_folder(path.parent)


def move(source: str, target: str) -> None:
    """Put a file in another's place, or a folder where nothing is.

    On a disk this is one step. In a bucket each file is copied, and then the originals are deleted.
    """
    with _explained(target, "write"):
        if not is_url(source):
            _make_folder(Path(target).parent, sync=False)
            _replace(Path(source), Path(target))
            return
        bucket = _remote(source)
        keys, start = bucket.find(source), bucket._strip_protocol(source)
        if not keys:
            raise FileNotFoundError(source)
        for key in keys:
            bucket.cp_file(key, target + key.removeprefix(start))
        for key in keys:
            bucket.rm_file(key)


def sync_below(folder: str, *, contents: bool) -> None:
    """Put on the disk the names of all that is below a folder, and perhaps the files' contents.

    Syncs that are asked for together share their wait, so this is far quicker than one a write.
    """
    if is_url(folder):
        return
    tree = list(os.walk(folder))
    paths = [Path(parent, name) for parent, _, names in tree for name in names if contents]
    with _explained(folder, "write"), ThreadPoolExecutor(32) as pool:
        list(pool.map(_sync_file, paths))
        list(pool.map(_sync_folder, (Path(parent) for parent, _, _ in tree)))


def remove(location: str) -> None:
    """Delete a file, or a folder with all that it holds, if it exists."""
    with _explained(location, "delete"), suppress(FileNotFoundError):
        if is_url(location):
            bucket = _remote(location)
            for key in bucket.find(location):  # `rm` would read brackets in a name as a pattern
                bucket.rm_file(key)
        elif Path(location).is_dir() and not Path(location).is_symlink():
            shutil.rmtree(location)
        else:
            Path(location).unlink()


def entry(location: str) -> Entry | None:
    """What is at a location, if anything. A link is described as what it points to."""
    try:
        if is_url(location):
            return _remote_entry(location, _remote(location).info(location))
        return _local_entry(location, os.lstat(location))
    except FileNotFoundError, NotADirectoryError:
        return None
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENAMETOOLONG or "\0" in location:
            return None
        raise _failure(location, "read", error) from error


def entries(folder: str) -> list[Entry]:
    """A folder's files and folders by name, without hidden and system ones. Empty if absent."""
    return list(each_entry(folder))


def each_entry(folder: str, *, folders_only: bool = False, hidden: bool = False) -> Iterator[Entry]:
    """`entries`, one at a time, for a folder that may hold a million files.

    With ``hidden``, names that start with a dot are given too, unless a system made them.
    """
    listing = _remote_listing if is_url(folder) else _local_listing
    with _explained(folder, "list"), suppress(FileNotFoundError, NotADirectoryError):
        for found in listing(folder, folders_only):
            if hidden or not found.name.startswith("."):
                yield found


def walk(
    folder: str,
    enter: Callable[[Entry], bool] = bool,
    *,
    hidden: bool = False,
    _above: tuple[str, ...] = (),
) -> Iterator[Entry]:
    """Every file below a folder, as `entries` sees them, in the subfolders that it may ``enter``.

    Links are followed, but not in circles.
    """
    real = folder if is_url(folder) else os.path.realpath(folder)
    for found in each_entry(folder, hidden=hidden) if real not in _above else ():
        if not found.is_folder:
            yield found
        elif enter(found):
            yield from walk(found.location, enter, hidden=hidden, _above=(*_above, real))


def _local_listing(folder: str, folders_only: bool) -> Iterator[Entry]:
    with os.scandir(folder) as found:
        names = [one.name for one in found if not folders_only or _leads_to_folder(one)]
    names.sort(reverse=True)
    prefix = folder.removesuffix("/")
    while names:
        if _is_users(name := names.pop()) and (described := entry(f"{prefix}/{name}")):
            yield described


def _leads_to_folder(found: os.DirEntry) -> bool:
    try:
        return found.is_dir()
    except OSError:  # such as a link to itself
        return False


def _remote_listing(folder: str, folders_only: bool) -> Iterator[Entry]:
    listing = _remote(folder).ls(folder, detail=True)
    listing = sorted(listing, key=lambda info: info["name"], reverse=True)
    while listing:
        info = listing.pop()
        name = info["name"].rpartition("/")[2]
        if _is_users(name) and (info["type"] == "directory" or not folders_only):
            yield _remote_entry(f"{folder}/{name}", info)


def _is_users(name: str) -> bool:
    return not name.startswith("._") and name.lower() not in _SYSTEM_NAMES


def _local_entry(location: str, status: os.stat_result) -> Entry:
    name, is_link = location.rpartition("/")[2], stat.S_ISLNK(status.st_mode)
    if is_link:
        try:
            status = Path(location).stat()
        except OSError:
            return Entry(location, name, False, 0, "", is_link)
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    stamp = _stamp(f"{size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_mode}")
    return Entry(location, name, stat.S_ISDIR(status.st_mode), size, stamp, is_link)


def _remote_entry(location: str, info: dict) -> Entry:
    version = info.get("ETag") or f"{info.get('mtime')} {info.get('created')}"
    name, size = location.rpartition("/")[2], info.get("size") or 0
    return Entry(location, name, info["type"] == "directory", size, _stamp(f"{size} {version}"))


def _stamp(facts: str) -> str:
    """Short enough for NumPy to hold inside a column of text."""
    return hashlib.blake2b(facts.encode(), digest_size=7).hexdigest()


def _remote(location: str) -> Any:
    import fsspec

    scheme = location.partition("://")[0]
    # To read in parallel, s3fs would first ask for each file's size.
    options = {"max_concurrency": 1} if scheme in ("s3", "s3a") else {}
    return fsspec.filesystem(scheme, use_listings_cache=False, **options)


def _upload(location: str, data: bytes, only_new: bool) -> None:
    bucket = _remote(location)
    if only_new:
        if bucket.exists(location):  # some servers ignore the condition below
            raise FileExistsError(location)
        try:
            bucket.pipe_file(location, data, mode="create")
            return
        except OSError as error:
            if bucket.exists(location):  # servers word their own refusals differently
                raise FileExistsError(location) from None
            if error.errno not in (errno.ENOSYS, errno.EINVAL):  # else it has no conditional writes
                raise
    bucket.pipe_file(location, data)


def _write_aside(path: Path, data: bytes, sync: bool) -> None:
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            _fill(file, data, sync)
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _fill(file: BinaryIO, data: bytes, sync: bool) -> None:
    file.write(data)
    if sync:
        file.flush()
        os.fsync(file.fileno())


def _replace(source: Path, target: Path) -> None:
    """Windows denies this for as long as another process reads or replaces the target."""
    for pause in _PAUSES if _WINDOWS else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def _make_folder(folder: Path, sync: bool) -> None:
    if folder.is_dir():
        return
    if not folder.parent.exists() and folder.parent != folder:
        _make_folder(folder.parent, sync)
    try:
        folder.mkdir(exist_ok=True)
    except FileExistsError:
        raise NotADirectoryError(errno.ENOTDIR, f"{folder} is a file") from None
    if sync:
        _sync_folder(folder.parent)


def _sync_file(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("r+b") as file:  # Windows syncs only for a writer
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk. Windows and some network disks cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _explained(location: str, verb: str) -> Iterator[None]:
    """Put a file system's failures as sentences that name the location."""
    try:
        yield
    except FileNotFoundError, FileExistsError, MemoryError, Error:
        raise
    except Exception as error:  # each file system has its own kinds
        raise _failure(location, verb, error) from error


def _failure(location: str, verb: str, error: Exception) -> Error:
    cause = (getattr(error, "strerror", None) or str(error)).rstrip(".")
    return Error(
        f"Cannot {verb} {location} ({cause}): put that right and run the same command again."
    )
