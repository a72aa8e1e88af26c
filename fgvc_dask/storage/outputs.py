"""The one rule for outputs, which every command applies before its work starts.

An output never replaces an input or lands inside a store, whatever the path, the links or
``overwrite``. Without ``overwrite``, it replaces only the same command's output, if unchanged.
"""

import functools
import os
import posixpath
from collections.abc import Collection, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, places
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.output_files import OutputFile, not_ours
from fgvc_dask.storage.output_pictures import HEAT_MAPS, PictureFolder
from fgvc_dask.storage.picture_names import heat_map_names


class Outputs:
    """What one command will write. Each method checks a place, and returns the way to write there.

    Args:
        inputs: all else that the command reads: files, folders, lists, a model, a recipe.
        images: the absolute path of each image that it reads; empty for one that is no file.
        overwrite: whether a file of the user's that is no input may be replaced.
    """

    def __init__(
        self,
        inputs: Iterable[Location | None],
        images: Iterable[str] = (),
        *,
        overwrite: bool = False,
    ) -> None:
        self._named = [files.absolute(given) for given in inputs if given is not None]
        self._images = images if isinstance(images, Collection) else list(images)
        self._overwrite = overwrite
        self._new_stores: list[str] = []
        self._claimed: set[str] = set()  # the real places of this command's outputs
        self._is_store = functools.cache(places.is_store)

    def store(self, location: Location) -> None:
        """Check the place of a store that will be written. Call this before the others."""
        given = files.absolute(location)
        real = places.real(given)
        self._check_outside_stores(given, posixpath.dirname(real))
        named = [places.real(named) for named in self._named]
        if any(places.is_within(place, real) for place in (*named, *self._image_folders)):
            raise Error(f"{given} is an input, or holds one: choose another path for the store.")
        self._new_stores.append(real)

    def file(self, location: Location, kind: str, signature: bytes = b"") -> OutputFile:
        """One file. Its ``kind``, such as ``predictions``, tells this command's from another's."""
        given = files.absolute(location)
        if len(os.fsencode(posixpath.basename(given))) > places.LONGEST_NAME:
            raise Error(f"The name of {given} is too long for a file: choose a shorter one.")
        real = places.real(given)
        self._check_folder(given, posixpath.dirname(real))
        self._claim(real)
        if places.is_taken(real):
            self._check_replaceable(given)
        output = OutputFile(real, kind, self._overwrite, signature)
        output.check()
        return output

    def heat_maps(self, location: Location, names: Sequence[str]) -> PictureFolder:
        """A heat map for each image. ``names`` stand in for the paths of those that are no file."""
        paths = [path or name for path, name in zip(self._images, names, strict=True)]
        return self._pictures(files.absolute(location), HEAT_MAPS, heat_map_names(paths))

    def pictures(self, location: Location, kind: str, names: Sequence[str]) -> PictureFolder:
        """A mask or a cut-out for each image, in a folder that is not one of the inputs'."""
        given = files.absolute(location)
        real = places.real(given)
        named = [places.real(named) for named in self._named]
        among_images = any(places.is_within(folder, real) for folder in self._image_folders)
        among_named = any(places.is_within(real, place) for place in named)
        if real in (*named, *self._image_folders) or (among_images and among_named):
            raise Error(f"{given} holds inputs: give the {kind} a folder of their own.")
        return self._pictures(given, kind, names)

    def _pictures(self, given: str, kind: str, names: Sequence[str]) -> PictureFolder:
        folder = PictureFolder(given, kind, self._overwrite, names, self._images, self._is_stale)
        parents = {"", *map(posixpath.dirname, names)}
        real = {parent: places.real(f"{given}/{parent}".rstrip("/")) for parent in parents}
        for parent in sorted(parents):
            self._check_folder(f"{given}/{parent}".rstrip("/"), real[parent])
        for parent, name in map(posixpath.split, names):
            self._claim(f"{real[parent]}/{name}")
        if places.is_taken(given):
            self._check_pictures(folder)
        return folder

    def _check_pictures(self, folder: PictureFolder) -> None:
        index = folder.index()

        def check(name: str) -> None:
            picture = folder.picture(name)
            if places.is_taken(picture.location):
                self._check_replaceable(picture.location)
                if not self._overwrite and not (name in index and picture.is_unchanged()):
                    raise not_ours(picture.location, changed=name in index)

        with ThreadPoolExecutor(16) as pool:  # a bucket is slow to answer
            each = pool.map if files.is_url(folder.location) else map
            list(each(check, folder.names))

    def _check_folder(self, given: str, folder: str) -> None:
        self._check_outside_stores(given, folder)
        if clash := self._claimed.intersection(places.upwards(folder)):
            raise _shared(clash.pop())
        places.check_writable(folder)

    def _check_outside_stores(self, given: str, folder: str) -> None:
        for above in places.upwards(folder):
            if above in self._new_stores or self._is_store(above):
                raise Error(f"{given} is inside the store {above}: choose a path outside it.")

    def _check_replaceable(self, location: str) -> None:
        """Refuse to write over what ``overwrite`` does not cover."""
        if places.identity(location) in self._identities:
            raise Error(f"{location} is one of the inputs: choose another path for the output.")
        if not places.is_file(location):
            raise Error(f"{location} is a folder, or no ordinary file: name a file to write.")
        self._check_outside_stores(location, posixpath.dirname(places.real(location)))

    def _claim(self, real: str) -> None:
        if real in self._claimed or any(places.is_within(s, real) for s in self._new_stores):
            raise _shared(real)
        self._claimed.add(real)

    def _is_stale(self, picture: str, source: str) -> bool:
        """Whether the image of an earlier picture is gone.

        Other runs may share the folder, so an image that is merely out of reach is not gone.
        """
        if places.identity(picture) in self._identities or places.real(picture) in self._claimed:
            return False
        was_named = not self._named_set.isdisjoint(places.upwards(source))
        in_reach = was_named or (
            not files.is_url(source) and places.is_taken(posixpath.dirname(source))
        )
        return in_reach and not places.is_file(source)

    @functools.cached_property
    def _identities(self) -> set[Hashable]:
        return {places.identity(path) for path in (*self._named, *self._images) if path}

    @functools.cached_property
    def _image_folders(self) -> set[str]:
        folders = {posixpath.dirname(path) for path in self._images if path}
        return {places.real(folder) for folder in folders}

    @functools.cached_property
    def _named_set(self) -> set[str]:
        return set(self._named)


def _shared(place: str) -> Error:
    return Error(f"Two outputs would be written to {place}: give each a path of its own.")
