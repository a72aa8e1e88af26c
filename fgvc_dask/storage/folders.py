"""Which files below a folder are a user's images."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, pictures, places
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.files import Entry
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.output_pictures import are_outputs

_SIDECARS = (".aae", ".csv", ".json", ".md", ".mov", ".mp4", ".txt", ".xml", ".xmp", ".yaml")
_OTHER_PICTURES = (
    ".czi", ".dcm", ".eps", ".exr", ".fits", ".j2k", ".jp2", ".jxl", ".lif", ".nd2", ".psd", ".svg",
    ".tga", ".xcf", *pictures.RAW_SUFFIXES,
)  # fmt: skip
log = logging.getLogger(__name__)


class Survey:
    """A search of a folder that the user named, which then says what it passed over.

    ``parts`` are the folders in it whose images are kept apart, such as its classes.
    """

    def __init__(self, root: str, parts: Iterable[str] = (), shown_as: str = "") -> None:
        self.root = root
        self._prefix = shown_as
        self._parts = {places.real(part) for part in parts}
        self._above = {
            folder for part in (places.real(root), *self._parts) for folder in places.upwards(part)
        }
        self._passed_over = Counter[str]()  # by the kind of picture
        self._examples: dict[str, str] = {}

    def below(self, folder: str, **known: Any) -> Iterator[Image]:
        """The images at any depth in a folder, with what is ``known`` of them all."""
        return self.among(files.walk(folder, self._may_enter, hidden=True), **known)

    def among(self, found: Iterable[Entry], **known: Any) -> Iterator[Image]:
        start = len(self.root.removesuffix("/")) + 1
        for file in found:
            if file.name.startswith("."):
                self._note(file, pictures.SUFFIXES, "whose names start with a dot")
            elif is_image(file):
                yield Image.listed(file, self._prefix + file.location[start:], **known)
            else:
                self._note(file, _OTHER_PICTURES, "in RAW or other formats that cannot be read")

    def catalogue(self, images: Iterable[Image]) -> Catalogue:
        """All that was found, without the pictures that this program made."""
        catalogue = Catalogue.of(images)
        for kind, count in self._passed_over.items():
            log.warning("Passed over %d pictures %s, such as %s", count, kind, self._examples[kind])
        paths: Any = catalogue.path
        if (ours := are_outputs(self.root, paths)).any():
            catalogue.reorder(np.flatnonzero(~ours))
        return catalogue

    def _note(self, file: Entry, suffixes: tuple[str, ...], kind: str) -> None:
        if not file.is_folder and file.name.lower().endswith(suffixes):
            self._passed_over[kind] += 1
            self._examples.setdefault(kind, file.location)

    def _may_enter(self, folder: Entry) -> bool:
        if folder.is_link:
            target = places.real(folder.location)
            if target in self._above or not self._parts.isdisjoint(places.upwards(target)):
                _warn_of_link(folder)
                return False
        return _is_open(folder)


def subfolders(parent: str) -> list[Entry]:
    """Without stores, which users keep beside their classes, or links back to a folder above."""
    above = set(places.upwards(places.real(parent)))
    found = []
    for folder in files.each_entry(parent, folders_only=True, hidden=True):
        if folder.is_link and places.real(folder.location) in above:
            _warn_of_link(folder)
        elif _is_open(folder):
            found.append(folder)
    return found


def images_in(folder: str) -> Iterator[Entry]:
    """The image files that lie directly in a folder."""
    return filter(is_image, files.each_entry(folder))


def is_image(file: Entry) -> bool:
    """Whether a file is an image by its suffix or, failing that, by its first bytes."""
    name = file.name.lower()
    if file.is_folder:
        return False
    if name.endswith(pictures.SUFFIXES):
        return True
    if name.endswith(_SIDECARS + _OTHER_PICTURES) or not file.size:
        return False
    return pictures.looks_like_image(files.read(file.location, first=32))


def is_store(folder: Entry) -> bool:
    return files.entry(f"{folder.location}/zarr.json") is not None


def _is_open(folder: Entry) -> bool:
    """Neither hidden nor a store. A hidden folder of pictures, such as the class .22, is named."""
    if not folder.name.startswith("."):
        return not is_store(folder)
    with suppress(Error):  # such as another user's rubbish bin
        inside = files.each_entry(folder.location)
        if any(file.name.lower().endswith(pictures.SUFFIXES) for file in inside):
            log.warning("%s is hidden, so it is not used: rename it to use it", folder.location)
    return False


def _warn_of_link(link: Entry) -> None:
    log.warning(
        "%s is a link to images that are listed elsewhere, so it is not used", link.location
    )
