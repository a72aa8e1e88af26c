"""The store: one Zarr v3 hierarchy for each run. ``docs/store.md`` specifies it."""

import functools
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from fgvc_dask.errors import DamagedStore, Error
from fgvc_dask.storage import files, images
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.stages import RECORDS, Stage
from fgvc_dask.storage.staging import GROUP, METADATA
from fgvc_dask.storage.tables import Column, Table

FORMAT = "fgvc-dask"
FORMAT_VERSION = 1
IMAGES = "images"
_IMAGES_PER_CHUNK = 2048


@dataclass
class Store:
    location: str
    attributes: dict[str, Any] = field(repr=False)  #: of the root group

    @classmethod
    def open(cls, location: files.Location) -> "Store":
        location = files.absolute(location)
        attributes = _root_attributes(location)
        if attributes is None:
            raise Error(f"There is no fgvc-dask store at {location}: check the path.")
        return cls(location, attributes)

    @classmethod
    def open_finished(cls, location: files.Location) -> "Store":
        store = cls.open(location)
        if not store.finished:
            raise Error(f"{store.location} is unfinished: run the command that began it again.")
        return store

    @classmethod
    def open_or_create(cls, location: files.Location) -> "Store":
        """A store to write to. A path that holds anything else is refused."""
        location = files.absolute(location)
        found = files.entry(location)
        if found and (attributes := _root_attributes(location)) is not None:
            return cls(location, attributes)
        if found and (not found.is_folder or files.entries(location)):
            raise Error(f"{location} holds something that is not a store: choose a new path.")
        store = cls(location, {})
        store.update(format=FORMAT, format_version=FORMAT_VERSION, finished=False)
        return store

    @property
    def finished(self) -> bool:
        return self.attributes["finished"]

    def update(self, **attributes: Any) -> None:
        self.attributes |= json.loads(json.dumps(attributes))  # as a reader will see them
        root = json.loads(GROUP) | {"attributes": self.attributes}
        files.write(f"{self.location}/{METADATA}", json.dumps(root, indent=1).encode())

    def refresh(self) -> None:
        self.attributes = Store.open(self.location).attributes

    def stage(self, name: str) -> Table:
        """A stage of a finished run, to read."""
        return Table(self.location, name, self.attributes["stages"][name])

    def stages(self) -> list[Table]:
        return [self.stage(name) for name in self.attributes.get("stages", ())]

    def records(self) -> list[tuple[Stage, int]]:
        """Every completion record that a finished store should have."""
        return [(stage, record) for stage in self.stages() for record in stage.records()]

    def damage(self) -> list[str]:
        """A sentence for each record whose files are not as they were written."""
        with ThreadPoolExecutor() as pool:
            return list(filter(None, pool.map(lambda r: r[0].damage(r[1]), self.records())))

    def images(self) -> list[Image]:
        """The images, in the order of every array's rows."""
        return read_images(self.stage(IMAGES))

    def known_images(self) -> list[Image]:
        """The images that the last run found, finished or not; none if they cannot be read."""
        try:
            return read_images(Table(self.location, IMAGES, self.attributes["images"]))
        except (KeyError, DamagedStore):
            return []

    def prune(self, keep: Iterable[str], lease: str) -> None:
        """Delete the stages that an earlier recipe left, and the groups that held only those."""
        keep = set(keep)
        for entry in files.entries(f"{self.location}/{RECORDS}"):
            if entry.is_folder and (name := entry.name.replace(".", "/")) not in keep:
                Stage(self.location, name, "", lease).remove()
                while name := name.rpartition("/")[0]:
                    if not any(e.is_folder for e in files.entries(f"{self.location}/{name}")):
                        files.remove(f"{self.location}/{name}")


def write_images(table: Table, listed: list[Image]) -> None:
    blocks = range(-(-len(listed) // _IMAGES_PER_CHUNK))
    columns = {
        name: Column(values.dtype, {"xywh": 4} if name == "box" else {})
        for name, values in images.to_columns(listed[:1]).items()
    }
    table.declare(columns, len(listed), _IMAGES_PER_CHUNK, blocks)
    for block in blocks:
        rows = listed[block * _IMAGES_PER_CHUNK : (block + 1) * _IMAGES_PER_CHUNK]
        table.write(block, table.key, images.to_columns(rows))


def read_images(table: Table, rows: Iterable[int] | None = None) -> list[Image]:
    """All of the images in a store's table of them, or some rows."""
    if rows is not None:
        return [_chunk(table, row // _IMAGES_PER_CHUNK)[row % _IMAGES_PER_CHUNK] for row in rows]
    blocks = range(max(len(table.records()) - 1, 1))
    return [image for block in blocks for image in images.from_columns(table.read(block))]


@functools.lru_cache(maxsize=4)
def _chunk(table: Table, block: int) -> list[Image]:
    return images.from_columns(table.read(int(block)))


def _root_attributes(location: str) -> dict[str, Any] | None:
    found = files.entry(location)
    try:
        root = json.loads(files.read(f"{location}/{METADATA}")) if found and found.is_folder else {}
    except (FileNotFoundError, ValueError):
        return None
    attributes = root.get("attributes", {})
    if attributes.get("format") != FORMAT:
        return None
    if attributes["format_version"] > FORMAT_VERSION:
        raise Error(f"{location} was written by a later release: upgrade fgvc-dask to open it.")
    return attributes
