"""From a path as a list gives it to the file that is meant."""

import itertools
import logging
import posixpath
from collections.abc import Iterable, Sequence

import numpy as np

from fgvc_dask.storage import files, pictures
from fgvc_dask.storage.classes import class_name
from fgvc_dask.storage.files import Entry
from fgvc_dask.storage.folders import is_store
from fgvc_dask.storage.images import printable
from fgvc_dask.storage.zarr_files import TEXT

_DEPTH = 3  # of the folders beside a list in which bare names are sought
_AT_ONCE = 4096
log = logging.getLogger(__name__)


class Finder:
    """Finds files from a folder. It forgives letter case and the form of accents, as the systems
    that lists are typed on do, and an image's suffix may be left off."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._indexes: dict[str, _Index] = {}

    def find(self, name: str) -> list[Entry]:
        """The files that fit a name: one, unless it is missing or ambiguous."""
        location = files.join(self.folder, name)
        in_bucket = files.is_url(location)  # where one listing costs less than many look-ups
        if not in_bucket and (file := _file_at(location)):
            return [file]
        folder, _, last = location.rpartition("/")
        found = [file for file in self._index(folder).fitting(last) if not file.is_folder]
        if not found and in_bucket and (file := _file_at(location)):
            return [file]
        return found

    def _index(self, folder: str) -> _Index:
        if folder not in self._indexes:
            spelt = self._spelt_right(folder)
            self._indexes[folder] = _Index(files.each_entry(spelt) if spelt else ())
        return self._indexes[folder]

    def _spelt_right(self, folder: str) -> str:
        if not folder or folder == files.origin(folder) or files.entry(folder):
            return folder
        parent, _, name = folder.rpartition("/")
        found = [one for one in self._index(parent).fitting(name) if one.is_folder]
        return found[0].location if len(found) == 1 else ""


class _DeepFinder(Finder):
    """Finds names that leave out the folders that they are in, as ``train/`` for ``train.csv``."""

    def __init__(self, folder: str, places: Iterable[str]) -> None:
        super().__init__(folder)
        found = (file for place in places for file in files.walk(place, enter=self._may_enter))
        self._images = _Index(filter(_has_image_suffix, found))

    def find(self, name: str) -> list[Entry]:
        folders, _, last = posixpath.normpath(name).rpartition("/")
        ending = _loose(f"/{folders}") if folders else ""
        return [
            file
            for file in self._images.fitting(last)
            if _loose(posixpath.dirname(file.location)).endswith(ending)
        ]

    def _may_enter(self, folder: Entry) -> bool:
        depth = folder.location.count("/") - self.folder.count("/")
        return depth <= _DEPTH and not is_store(folder)


def finder_for(listed_in: str, names: Sequence[str]) -> Finder:
    """The finder that suits a list, judging by some of the ``names`` in it.

    Paths lead from the list's folder. Only if none does are its neighbours tried.
    """
    folder, file_name = posixpath.split(listed_in)
    beside = Finder(folder)
    relative = [name for name in names if files.join(folder, name) != files.join("/.", name)]
    if not relative or any(map(beside.find, names)):
        return beside

    stem = _loose(posixpath.splitext(file_name)[0])
    inside = files.each_entry(folder, folders_only=True)
    namesakes = [one.location for one in inside if _loose(one.name).startswith(stem)]
    own_name = posixpath.basename(folder)
    if all(name.removeprefix("./").startswith(f"{own_name}/") for name in relative):
        other = Finder(posixpath.dirname(folder))
    else:
        other = _DeepFinder(folder, namesakes or [folder])
    for name in relative:
        if found := other.find(name):
            log.warning("%s in %s is taken as %s, and so on", name, file_name, found[0].location)
            return other
    return beside


class _Index:
    """Files by their names, in columns, since a folder may hold a million."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        stream = (one for one in entries if printable(one.location) == one.location)
        batches = itertools.batched(stream, _AT_ONCE, strict=False)
        pieces = zip(*map(_columns, itertools.chain([()], batches)), strict=True)
        keys, self._locations, self._stamps, self._sizes = map(np.concatenate, pieces)
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]

    def fitting(self, name: str) -> list[Entry]:
        """Those with this name, or else with one like it, or else images with it as their stem."""
        alike = [one for one in self._with_stem(_stem(name)) if _loose(one.name) == _loose(name)]
        exact = [one for one in alike if one.name == name]
        if any(not one.is_folder for one in alike):
            return exact or alike
        images = [one for one in self._with_stem(name) if _has_image_suffix(one)]
        exact_stem = [one for one in images if _stem(one.name) == name]
        return (exact or alike) + (exact_stem or images)

    def _with_stem(self, stem: str) -> list[Entry]:
        key = hash(_loose(stem))
        place, found = int(self._keys.searchsorted(key)), []
        while place < len(self._keys) and self._keys[place] == key:
            found.append(self._entry(self._order[place]))
            place += 1
        return found

    def _entry(self, row: int) -> Entry:
        location, size = self._locations[row], int(self._sizes[row])
        name = location.rpartition("/")[2]
        return Entry(location, name, size < 0, max(size, 0), self._stamps[row])


def _columns(entries: tuple[Entry, ...]) -> tuple[np.ndarray, ...]:
    return (
        np.array([hash(_loose(_stem(one.name))) for one in entries], np.int64),
        np.array([one.location for one in entries], TEXT),
        np.array([one.stamp for one in entries], TEXT),
        np.array([-1 if one.is_folder else one.size for one in entries], np.int64),
    )


def _file_at(location: str) -> Entry | None:
    found = files.entry(location)
    return None if found is None or found.is_folder else found


def _has_image_suffix(file: Entry) -> bool:
    return not file.is_folder and file.name.lower().endswith(pictures.SUFFIXES)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _loose(name: str) -> str:
    return class_name(name).casefold()
