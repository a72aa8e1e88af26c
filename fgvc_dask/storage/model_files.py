"""An exported model: one zipped Zarr hierarchy, with only the parts that applying it needs."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fgvc_dask.errors import DamagedStore, Error
from fgvc_dask.models.saved import Arrays, Saved
from fgvc_dask.storage import files, zarr_files
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.zarr_files import METADATA, Files, group_metadata

FORMAT = "fgvc-dask model"
FORMAT_VERSION = 1
_MOST_BYTES = 16 * 1024**3
_MOST_PACKING = 50  # arrays of fitted numbers hardly shrink, so a file that does is no model
_EPOCH = (1980, 1, 1, 0, 0, 0)  # the same model gives the same file


@dataclass
class ModelFile:
    location: str
    attributes: dict[str, Any] = field(repr=False)
    members: Files = field(repr=False)

    @classmethod
    def open(cls, location: str) -> ModelFile:
        try:
            members = _unzip(files.read(location))
            attributes = json.loads(members[METADATA])["attributes"]
            if attributes["format"] != FORMAT:
                raise ValueError
        except zipfile.BadZipFile, KeyError, ValueError, TypeError, OSError, RuntimeError:
            raise Error(
                f"{location} is no model, or is damaged: name a store, or a file from `export`."
            ) from None
        if attributes["format_version"] > FORMAT_VERSION:
            raise Error(f"{location} was written by a later release: upgrade fgvc-dask to open it.")
        return cls(location, attributes, members)

    def has(self, part: str) -> bool:
        return f"{part}/{METADATA}" in self.members

    def group_files(self, part: str) -> Files:
        if not self.has(part):
            raise Error(f"{self.location} lacks {part}: export the model again.")
        return zarr_files.within(part, self.members)

    def arrays(self, part: str) -> Arrays:
        return zarr_files.decode_group(self.group_files(part))

    def zarr_group(self) -> Any:
        return zarr_files.open_group(self.members)

    def notes(self, part: str) -> dict[str, Any]:
        return json.loads(self.group_files(part)[METADATA])["attributes"]


def open_store_or_file(location: files.Location) -> Store | ModelFile:
    location = files.absolute(location)
    found = files.entry(location)
    return ModelFile.open(location) if found and not found.is_folder else Store.open(location)


def open_model(location: files.Location) -> Store | ModelFile:
    """A finished store, or an exported file."""
    opened = open_store_or_file(location)
    return opened.require_finished() if isinstance(opened, Store) else opened


def load_model[Model](
    saved: Store | ModelFile, load: Callable[[Saved], Model]
) -> tuple[Store | ModelFile, Model]:
    """A model, and what it came from: a store that has been replaced meanwhile is opened again."""
    try:
        return saved, load(saved)
    except DamagedStore:
        newer = open_model(saved.location)
        if newer.attributes["run"] == saved.attributes["run"]:
            raise
    return load_model(newer, load)


def zipped_model(attributes: Mapping[str, Any], parts: Mapping[str, Files]) -> bytes:
    """The file, from the root's attributes and each part's group."""
    root = {"format": FORMAT, "format_version": FORMAT_VERSION, **attributes}
    members = {METADATA: group_metadata(root)}
    for name, group in parts.items():
        for parent in zarr_files.parent_groups(name):
            members[f"{parent}/{METADATA}"] = group_metadata({})
        members |= zarr_files.under(name, group)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in members.items():
            member = zipfile.ZipInfo(path, _EPOCH)
            member.external_attr = 0o644 << 16
            archive.writestr(member, data)
    return buffer.getvalue()


def _unzip(data: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > min(_MOST_BYTES, _MOST_PACKING * len(data) + 10**6):
            raise ValueError
        return {name: archive.read(name) for name in archive.namelist()}
