"""The store: one Zarr v3 hierarchy for each run. ``docs/store.md`` specifies it."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fgvc_dask.errors import DamagedStore, Error
from fgvc_dask.models.saved import Arrays
from fgvc_dask.storage import files, records, settling
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.image_tables import IMAGES, catalogue_parts, read_catalogue
from fgvc_dask.storage.lease import check_lease
from fgvc_dask.storage.records import PENDING, RECORDS
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Table
from fgvc_dask.storage.zarr_files import METADATA, Files, group_metadata

FORMAT = "fgvc-dask"
FORMAT_VERSION = 2
_NEW = {"format": FORMAT, "format_version": FORMAT_VERSION, "finished": False}
_SPARE_ROOT = f"{RECORDS}/{METADATA}"


@dataclass
class Store:
    location: str
    attributes: dict[str, Any] = field(repr=False)  #: of the root group

    @classmethod
    def open(cls, location: files.Location) -> Store:
        location = files.absolute(location)
        attributes = _root_attributes(location)
        if attributes is None:
            raise Error(f"There is no fgvc-dask store at {location}: check the path.")
        return cls(location, attributes)

    @classmethod
    def open_finished(cls, location: files.Location) -> Store:
        return cls.open(location).require_finished()

    @classmethod
    def open_or_create(cls, location: files.Location) -> Store:
        """A store to write to. A path that holds anything else is refused."""
        location = files.absolute(location)
        found = files.entry(location)
        if found and (attributes := _root_attributes(location)) is not None:
            return cls(location, attributes)
        if found and (not found.is_folder or files.entries(location)):
            raise Error(f"{location} holds something that is not a store: choose a new path.")
        store = cls(location, {})
        store.amend(**_NEW)
        return store

    @property
    def finished(self) -> bool:
        """While it is settling, the root tells other tools to wait, but our reads are sound."""
        return self.attributes["finished"] or self.is_settling

    @property
    def is_settling(self) -> bool:
        return self.attributes.get("settling", False)

    @property
    def format_version(self) -> int:
        return self.attributes["format_version"]

    def require_finished(self) -> Store:
        if not self.finished:
            raise Error(f"{self.location} is unfinished: run the command that began it again.")
        return self

    def amend(self, **attributes: Any) -> None:
        """Change some of the root's attributes, in one step."""
        self.attributes |= json.loads(json.dumps(attributes))  # as a reader will see them
        root = group_metadata(self.attributes)
        files.write(f"{self.location}/{METADATA}", root)
        files.write(f"{self.location}/{_SPARE_ROOT}", root, sync=False)

    def refresh(self) -> None:
        self.attributes = Store.open(self.location).attributes

    def finish(self, lease: str, **attributes: Any) -> None:
        """Make the stages that these attributes name the store's result, in one step."""
        check_lease(self.location, lease)
        settling.seal(self.location, attributes["stages"], pending=self.finished)
        self.attributes = {}
        self.amend(**_NEW, settling=True, **attributes)
        self.settle()

    def settle(self) -> None:
        """Move the result's files to their own paths, and delete all others."""
        settling.settle(self.location, list(self.stages()))
        del self.attributes["settling"]
        self.amend(finished=True)

    def has(self, part: str) -> bool:
        return part in self.attributes.get("stages", ())

    def stage(self, name: str) -> Table:
        """A stage of a finished run, to read."""
        if not self.has(name):
            raise DamagedStore(f"{self.location} lacks {name}: make it again with --overwrite.")
        return Table(self.location, name, self.attributes["stages"][name])

    def arrays(self, part: str) -> Arrays:
        return self.stage(part).load()

    def notes(self, part: str) -> dict[str, Any]:
        return self.stage(part).notes()

    def group_files(self, part: str) -> Files:
        return self.stage(part).own_files()

    def stages(self) -> list[Table]:
        return [self.stage(name) for name in self.attributes.get("stages", ())]

    def records(self) -> list[tuple[Stage, int, str | None]]:
        """Every record that a finished store should have: its stage, number and key."""
        return [
            (stage, *record) for stage in self.stages() for record in stage.record_keys().items()
        ]

    def damage(self) -> list[str]:
        """A sentence for each record whose files are not as they were written."""
        with ThreadPoolExecutor() as pool:
            found = list(filter(None, pool.map(lambda r: r[0].damage(*r[1:]), self.records())))
        if self.root_is_damaged():
            found.append(f"{self.location}/{METADATA} is damaged: run its command again.")
        return found

    def root_is_damaged(self) -> bool:
        return _attributes_in(f"{self.location}/{METADATA}") is None

    def images(self) -> Catalogue:
        """The images, in the order of every array's rows."""
        return read_catalogue(self.stage(IMAGES))

    def image_parts(self) -> Iterator[Catalogue]:
        """`images`, a few thousand at a time."""
        return catalogue_parts(self.stage(IMAGES))

    def zarr_group(self) -> Any:
        """The hierarchy as other tools see it, read-only."""
        import zarr

        if Store.open(self.location).is_settling:
            raise Error(
                f"The arrays of {self.location} are being moved into place: wait, or if its "
                "command was stopped, run that again."
            )
        return zarr.open_group(self.location, mode="r", use_consolidated=False)

    def known_images(self) -> Iterator[Catalogue]:
        """The images that earlier runs found, finished or not, as far as they can be read."""
        for place in (self.location, f"{self.location}/{PENDING}"):
            if header := records.read_record(place, IMAGES, 0):
                with suppress(DamagedStore):
                    yield from catalogue_parts(Table(self.location, IMAGES, header["key"]))


def _root_attributes(location: str) -> dict[str, Any] | None:
    found = files.entry(location)
    if not found or not found.is_folder:
        return None
    attributes = _attributes_in(f"{location}/{METADATA}")
    if attributes is None and records.read_record(location, IMAGES, 0):  # only the root is lost
        attributes = _attributes_in(f"{location}/{_SPARE_ROOT}") or dict(_NEW)
    if attributes is None or attributes.get("format") != FORMAT:
        return None
    if attributes["format_version"] > FORMAT_VERSION:
        raise Error(f"{location} was written by a later release: upgrade fgvc-dask to open it.")
    if not all(map(records.stays_inside, attributes.get("stages", ()))):
        raise DamagedStore(f"{location} names files outside itself: make it again elsewhere.")
    return attributes


def _attributes_in(metadata: str) -> dict[str, Any] | None:
    try:
        return dict(json.loads(files.read(metadata)).get("attributes", {}))
    except FileNotFoundError, ValueError, AttributeError:
        return None
