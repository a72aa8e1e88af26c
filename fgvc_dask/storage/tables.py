"""Stages with a row for each image."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fgvc_dask.storage import staging
from fgvc_dask.storage.stages import Stage, key_of
from fgvc_dask.storage.staging import GROUP, METADATA, Files

_VALUES_PER_CHUNK = 2**18  # within a shard of ragged values


class Column(NamedTuple):
    """One array of a `Table`, described by what it holds for one row."""

    dtype: Any
    dims: Mapping[str, int] = {}  #: the names and lengths of the axes after the first
    ragged: str = ""  #: if a row has a varying number of entries, what one is called...
    most: int = 0  #: ...and the most that a row can have
    compress: bool = True


@dataclass(frozen=True)
class Table(Stage):
    """A stage with a row for each image, written a block of rows at a time by many tasks.

    A ragged column is an array of all rows' entries, and ``<entry>_offsets`` (rows, 2) has each
    row's start and stop in it. Each block has a shard of its own, whose unused end is not stored.
    """

    def declare(
        self,
        columns: Mapping[str, Column],
        rows: int,
        block_size: int,
        blocks: range,
        dimension: str = "image",
    ) -> None:
        """Make room for ``blocks``. Those already there stay, if they still fit the arrays."""
        made, ragged = {METADATA: GROUP}, {}
        arrays, widest = dict(columns), dict[str, int]()
        for column in columns.values():
            if column.ragged:  # those of one entry share their offsets, and so their chunking
                width = math.prod(column.dims.values())
                widest[column.ragged] = max(widest.get(column.ragged, 1), width)
                arrays[f"{column.ragged}_offsets"] = Column(np.int64, {"bound": 2})
        for name, (dtype, dims, entry, most, compress) in arrays.items():
            tail, length, chunk, shards = list(dims.values()), rows, block_size, None
            if entry:
                chunk = max(min(_VALUES_PER_CHUNK // widest[entry], block_size * most), 1)
                shard = -(-max(block_size * most, 1) // chunk) * chunk
                length, shards = -(-rows // block_size) * shard, [shard, *tail]
                ragged[name] = [f"{entry}_offsets", shard]
            made[f"{name}/{METADATA}"] = staging.declare(
                [entry or dimension, *dims], [length, *tail], dtype, [chunk, *tail],
                shards=shards, compress=compress,
            )  # fmt: skip
        layout = key_of(repr(columns), block_size)
        old = self._record(0) or {}
        start, stop = old.get("blocks", (0, 0))
        if old.get("layout") != layout or start < blocks.start or stop > blocks.stop:
            self.remove()
        facts = {"layout": layout, "rows": rows, "block_size": block_size, "ragged": ragged}
        self._commit_own(made, blocks, **facts)

    def has(self, block: int, key: str) -> bool:
        """Whether a block is there, whole, and made from what ``key`` describes."""
        return self._intact(block + 1, key)

    def write(self, block: int, key: str, columns: Mapping[str, Any]) -> None:
        """Write a block. A ragged column is given as a list with an array for each row."""
        header, metadata = _header(self)
        first, made = block * header["block_size"], Files()
        arrays = {name: (first, values) for name, values in columns.items()}
        for name, (offsets, shard) in header["ragged"].items():
            bounds = np.cumsum([0, *map(len, columns[name])])
            if bounds[-1] > shard:
                raise ValueError(f"{self.name}/{name} has more entries than were declared")
            arrays[offsets] = first, block * shard + np.column_stack([bounds[:-1], bounds[1:]])
            arrays[name] = block * shard, np.concatenate(columns[name])
        for name, (start, values) in arrays.items():
            chunks = staging.encode(metadata[f"{name}/{METADATA}"], start, np.asarray(values))
            made |= staging.under(name, chunks)
        self._commit(block + 1, key, made)

    def read(self, block: int, *names: str) -> dict[str, Any]:
        """A block's columns as they were written: all of them, or those named."""
        header, metadata = _header(self)
        size, ragged = header["block_size"], header["ragged"]
        names = names or tuple(staging.array_names(metadata))
        needed = {*names, *(ragged[name][0] for name in names if name in ragged)}
        found = metadata | self._fetch(block + 1, needed)
        columns: dict[str, Any] = {
            name: staging.decode(
                staging.within(name, found), slice(block * size, (block + 1) * size)
            )
            for name in needed - ragged.keys()
        }
        for name in needed & ragged.keys():
            start, stop = columns[ragged[name][0]].T
            values = staging.decode(staging.within(name, found), slice(start[0], stop[-1]))
            columns[name] = np.split(values, stop[:-1] - start[0])
        return {name: columns[name] for name in names}

    def pieces(self, rows: Sequence[int] | np.ndarray, name: str) -> Iterator[np.ndarray]:
        """One column at rising rows, a block at a time."""
        blocks, within = np.divmod(rows, _header(self)[0]["block_size"])
        for block in np.unique(blocks).tolist():
            yield self.read(block, name)[name][within[blocks == block]]

    def take(self, rows: Iterable[int], *names: str) -> dict[str, list]:
        """Some rows' columns, in the order given. Rising order reads each block once."""
        size = _header(self)[0]["block_size"]
        read = functools.lru_cache(maxsize=1)(lambda block: self.read(block, *names))
        taken: dict[str, list] = {name: [] for name in names}
        for row in rows:
            for name, values in read(int(row) // size).items():
                value = values[row % size]  # a view would keep its whole block alive
                taken.setdefault(name, []).append(value.copy() if np.ndim(value) else value)
        return taken


@functools.lru_cache(maxsize=256)
def _header(table: Table) -> tuple[dict[str, Any], Files]:
    metadata = table._fetch(0)
    return table._record(0) or {}, metadata
