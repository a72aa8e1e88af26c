"""A stage: one Zarr group of a store, with the records that say which parts of it are done.

Record 0 lists the stage's own files and its blocks' keys, and record ``b + 1`` the files of block
``b``. Every read checks the key and the CRCs, so it never mixes two results.
"""

import functools
import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgvc_dask.errors import DamagedStore
from fgvc_dask.models.saved import Arrays, Named
from fgvc_dask.storage import files, records, zarr_files
from fgvc_dask.storage.lease import check_lease
from fgvc_dask.storage.records import PENDING, Record
from fgvc_dask.storage.zarr_files import METADATA, Files


def key_of(*inputs: Any) -> str:
    """A short digest of everything that something is made from: JSON values, and arrays."""
    text = json.dumps(inputs, sort_keys=True, default=_array_digest)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def number_of(*inputs: Any) -> int:
    """A key that fits in an array of keys."""
    return int(key_of(*inputs)[:15], 16)


def _array_digest(array: np.ndarray) -> str:
    is_text = array.dtype.kind in "TU"
    data = "\0".join(array.tolist()).encode() if is_text else array.tobytes()
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Stage:
    """A small stage, written whole by one task. Cheap to send to a worker."""

    store: str
    name: str
    key: str  #: of what the stage is made from
    lease: str = ""  #: the token that allows writing
    pending: bool = False  #: whether it is written beside a finished result, not in its place

    def done(self) -> bool:
        return not self.damage(0, self.key)

    def save(self, arrays: Named, **notes: Any) -> None:
        """Write arrays, and JSON ``notes`` about them."""
        self.remove()
        self._commit_header(zarr_files.encode_group(arrays, notes), {})

    def load(self) -> Arrays:
        return zarr_files.decode_group(self.own_files())

    def notes(self) -> dict[str, Any]:
        return json.loads(self.own_files(METADATA.__eq__)[METADATA])["attributes"]

    def own_files(self, wanted: Callable[[str], bool] = bool) -> Files:
        """The files of record 0, or those of them whose paths are ``wanted``."""
        return self._fetch(0, self.key, wanted)[1]

    def record_keys(self) -> dict[int, str | None]:
        """The key of each record that the stage has when it is complete, by the record's number."""
        header = next((record for _, record in self._records(0, self.key)), {})
        return {0: self.key} | {b + 1: key for b, key in records.block_keys(header).items()}

    def damage(self, record: int, key: str | None) -> str:
        """What is wrong with a record or its files; empty if nothing."""
        try:
            self._fetch(record, key)
        except DamagedStore as error:
            return str(error)
        return ""

    def remove(self) -> None:
        """Delete it from where it is written."""
        check_lease(self.store, self.lease)
        files.remove(records.records_folder(self._target, self.name))
        files.remove(f"{self._target}/{self.name}")

    @property
    def _target(self) -> str:
        return f"{self.store}/{PENDING}" if self.pending else self.store

    def _commit_header(self, made: Files, blocks: Mapping[int, str], **facts: Any) -> None:
        check_lease(self.store, self.lease)
        count, dims = max(blocks, default=-1) + 2, [f"record of {self.name}"]
        metadata = zarr_files.array_metadata(dims, [count], str, [1], compress=False)
        folder = records.records_folder(self._target, self.name)
        files.write(f"{folder}/{METADATA}", metadata, sync=False)
        self._commit(0, self.key, made, blocks=dict(blocks), **facts)

    def _commit(self, number: int, key: str, made: Files, **facts: Any) -> None:
        check_lease(self.store, self.lease)
        for path, data in made.items():
            files.write(f"{self._target}/{self.name}/{path}", data, sync=False)
        crcs = {path: zlib.crc32(data) for path, data in made.items()}
        records.write_record(self._target, self.name, number, {"key": key, "files": crcs, **facts})

    def _records(self, number: int, key: str | None) -> Iterator[tuple[str, Record]]:
        """The records of this number and key, each with its place."""
        # The store comes again last, as a record may move there between two looks.
        for place in (self.store, f"{self.store}/{PENDING}", self.store):
            record = records.read_record(place, self.name, number)
            if record and key in (record["key"], None):
                yield place, record

    def _fetch(
        self, number: int, key: str | None, wanted: Callable[[str], bool] = bool
    ) -> tuple[Record, Files]:
        location = records.record_location(self.store, self.name, number)
        failure = _damaged(location, "missing, damaged or replaced")
        for place, record in self._records(number, key):
            crcs = {path: crc for path, crc in record["files"].items() if wanted(path)}
            try:
                return record, {path: self._file(place, path, crc) for path, crc in crcs.items()}
            except DamagedStore as error:
                failure = error
        raise failure

    def _file(self, place: str, path: str, crc: int) -> bytes:
        """While a result settles, a file may be in the other place than its record."""
        state = "missing"
        for folder in dict.fromkeys((place, f"{self.store}/{PENDING}", self.store)):
            try:
                data = files.read(f"{folder}/{self.name}/{path}")
            except FileNotFoundError:
                continue
            if zlib.crc32(data) == crc:
                return data
            state = "damaged"
        raise _damaged(f"{self.store}/{self.name}/{path}", state)


@functools.lru_cache(maxsize=48)
def cached_arrays(stage: Stage) -> Arrays:
    """`Stage.load`, read once by each process, for the many tasks that share a stage."""
    return stage.load()


def _damaged(location: str, state: str) -> DamagedStore:
    return DamagedStore(
        f"{location} is {state}: unless another run has just changed the store, run the command "
        "that made it again to repair it."
    )
