"""A stage: one Zarr group of a store, and the records that say which parts of it are done.

Record 0 lists the stage's own files, and record ``b + 1`` those of block ``b``. A record is written
after its files, with their CRCs and the key of what they were made from. Every read checks them.
"""

import functools
import hashlib
import json
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgvc_dask.errors import DamagedStore
from fgvc_dask.storage import files, staging
from fgvc_dask.storage.lease import check_lease
from fgvc_dask.storage.staging import GROUP, METADATA, Files

RECORDS = "records"
Arrays = dict[str, np.ndarray]


def key_of(*inputs: Any) -> str:
    """A short digest of everything that something is made from."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Stage:
    """A small stage, written whole by one task. Cheap to send to a worker."""

    store: str
    name: str
    key: str  #: of what the stage is made from
    lease: str = ""  #: the token that allows writing

    def done(self) -> bool:
        return self._intact(0, self.key)

    def save(self, arrays: Mapping[str, tuple[Sequence[str], np.ndarray]], **notes: Any) -> None:
        """Write arrays, each given with its dimensions' names, and JSON ``notes`` about them."""
        made = {METADATA: json.dumps(json.loads(GROUP) | {"attributes": notes}).encode()}
        for name, (dims, array) in arrays.items():
            metadata = staging.declare(
                dims, array.shape, array.dtype, array.shape, compress=array.dtype.kind != "f"
            )
            made |= staging.under(name, {METADATA: metadata, **staging.encode(metadata, 0, array)})
        self.remove()
        self._commit_own(made, range(0))

    def load(self) -> Arrays:
        found = self._fetch(0)
        return {
            name: staging.decode(staging.within(name, found)) for name in staging.array_names(found)
        }

    def notes(self) -> dict[str, Any]:
        return json.loads(self._fetch(0, [METADATA])[METADATA])["attributes"]

    def records(self) -> list[int]:
        """The numbers of the records that the stage has when it is complete."""
        blocks = range(*(self._record(0) or {}).get("blocks", [0]))
        return [0, *(block + 1 for block in blocks)]

    def damage(self, record: int) -> str:
        """What is wrong with a record or its files; empty if nothing."""
        try:
            self._fetch(record)
        except DamagedStore as error:
            return str(error)
        return ""

    def remove(self) -> None:
        check_lease(self.store, self.lease)
        files.remove(self._records)
        files.remove(f"{self.store}/{self.name}")

    @property
    def _records(self) -> str:
        return f"{self.store}/{RECORDS}/{self.name.replace('/', '.')}"

    def _commit_own(self, made: Files, blocks: range, **facts: Any) -> None:
        check_lease(self.store, self.lease)
        folders = self.name.split("/")
        for parent in (RECORDS, *("/".join(folders[:n]) for n in range(1, len(folders)))):
            files.write(f"{self.store}/{parent}/{METADATA}", GROUP)
        files.write(f"{self._records}/{METADATA}", _records_metadata(self.name, blocks.stop + 1))
        self._commit(0, self.key, made, blocks=[blocks.start, blocks.stop], **facts)

    def _commit(self, number: int, key: str, made: Files, **facts: Any) -> None:
        check_lease(self.store, self.lease)
        for path, data in made.items():
            files.write(f"{self.store}/{self.name}/{path}", data)
        crcs = {path: zlib.crc32(data) for path, data in made.items()}
        text = json.dumps({"key": key, "files": crcs, **facts}).encode()
        # Zarr's vlen-utf8 chunk of one string: the count, the length, the bytes.
        files.write(f"{self._records}/c.{number}", struct.pack("<II", 1, len(text)) + text)

    def _record(self, number: int) -> dict[str, Any] | None:
        try:
            record = json.loads(files.read(f"{self._records}/c.{number}")[8:])
        except (FileNotFoundError, ValueError):
            return None
        return record if {"key", "files"} <= record.keys() else None

    def _intact(self, number: int, key: str) -> bool:
        record = self._record(number)
        return record is not None and record["key"] == key and not self.damage(number)

    def _fetch(self, number: int, arrays: Iterable[str] | None = None) -> Files:
        """A record's files, or those of some of its arrays."""
        record, found = self._record(number), {}
        if record is None:
            raise self._damaged(f"{self._records}/c.{number}", "missing or damaged")
        for path, crc in record["files"].items():
            if arrays is None or path.split("/")[0] in arrays:
                location = f"{self.store}/{self.name}/{path}"
                try:
                    found[path] = files.read(location)
                except FileNotFoundError:
                    raise self._damaged(location, "missing") from None
                if zlib.crc32(found[path]) != crc:
                    raise self._damaged(location, "damaged")
        return found

    @staticmethod
    def _damaged(location: str, state: str) -> DamagedStore:
        return DamagedStore(
            f"{location} is {state}: run the command that made the store again to repair it."
        )


@functools.lru_cache(maxsize=128)
def _records_metadata(stage: str, count: int) -> bytes:
    return staging.declare([f"record of {stage}"], [count], str, [1], compress=False)
