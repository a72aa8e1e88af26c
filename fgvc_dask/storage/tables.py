"""Stages with a row for each image."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fgvc_dask.storage import records, zarr_files
from fgvc_dask.storage.records import Record
from fgvc_dask.storage.stages import Stage, key_of
from fgvc_dask.storage.zarr_files import METADATA, Files

ROW_KEYS = "row_key"  #: the array of the keys of what each row was made from
_VALUES_PER_CHUNK = 2**18  # within a shard of ragged values
Row = dict[str, Any]  #: a value for each column


class Column(NamedTuple):
    """One array of a `Table`, described by what it holds for one row."""

    dtype: Any
    dims: Mapping[str, int] = {}  #: the names and lengths of the axes after the first
    ragged: str = ""  #: if a row has a varying number of entries, what one is called...
    most: int = 0  #: ...and the most that a row can have
    compress: bool = True
    blank: Any = None  #: what a row with no result holds, if not NaN or else zero

    def blank_row(self) -> np.ndarray:
        shape = [0] * bool(self.ragged) + [*self.dims.values()]
        usual = np.nan if np.dtype(self.dtype).kind == "f" else np.zeros((), self.dtype)
        return np.full(shape, usual if self.blank is None else self.blank, self.dtype)


@dataclass(frozen=True)
class Layout:
    """A table's arrays, and the blocks that it has."""

    columns: Mapping[str, Column]
    rows: int
    block_size: int
    made_from: Mapping[int, Any]  #: for each block, all that it depends on
    dimension: str = "image"

    @functools.cached_property
    def shape_key(self) -> str:
        return key_of(repr(self.columns), self.block_size, self.dimension)

    @functools.cached_property
    def block_keys(self) -> dict[int, str]:
        return {block: key_of(self.shape_key, made) for block, made in self.made_from.items()}

    @property
    def key(self) -> str:
        return key_of(self.shape_key, self.rows, self.block_keys)


@dataclass(frozen=True)
class Table(Stage):
    """A stage with a row for each image, written a block of rows at a time by many tasks.

    A ragged column is an array of all rows' entries, and ``<entry>_offsets`` (rows, 2) has each
    row's start and stop in it. Each block has a shard of its own, whose unused end is not stored.
    """

    def declare(self, layout: Layout, row_keys: np.ndarray | None = None) -> None:
        """Make room for the blocks. Those already written stay, if they still fit the arrays."""
        if self.done():
            return
        keyed = {} if row_keys is None else {ROW_KEYS: ([layout.dimension], row_keys)}
        made, ragged = _metadata(layout)
        made |= zarr_files.encode_group(keyed, {})
        old = records.read_record(self._target, self.name, 0) or {}
        has_other_blocks = records.block_keys(old).keys() - layout.block_keys.keys()
        if old.get("layout") != layout.shape_key or has_other_blocks:
            self.remove()
        facts = {"rows": layout.rows, "block_size": layout.block_size, "ragged": ragged}
        self._commit_header(made, layout.block_keys, layout=layout.shape_key, **facts)

    @property
    def block_size(self) -> int:
        return _header(self).facts["block_size"]

    @property
    def blocks(self) -> list[int]:
        return list(_header(self).keys)

    def row_keys(self) -> np.ndarray:
        """Empty for a table that has none."""
        found = self.own_files(lambda path: path.startswith(f"{ROW_KEYS}/"))
        return zarr_files.decode_group(found).get(ROW_KEYS, np.empty(0, np.uint64))

    def has(self, block: int) -> bool:
        """Whether a block is there, whole, and made from what was declared."""
        return not self.damage(block + 1, _header(self).keys[block])

    def write(self, block: int, columns: Mapping[str, Any]) -> None:
        """Write a block. A ragged column is given as a list with an array for each row."""
        facts, keys, metadata = _header(self)
        first, made = block * facts["block_size"], Files()
        arrays = {name: (first, values) for name, values in columns.items()}
        for name, (offsets, shard) in facts["ragged"].items():
            bounds = np.cumsum([0, *map(len, columns[name])])
            if bounds[-1] > shard:
                raise ValueError(f"{self.name}/{name} has more entries than were declared")
            arrays[offsets] = first, block * shard + np.column_stack([bounds[:-1], bounds[1:]])
            arrays[name] = block * shard, np.concatenate(columns[name])
        for name, (start, values) in arrays.items():
            chunks = zarr_files.encode(metadata[f"{name}/{METADATA}"], start, np.asarray(values))
            made |= zarr_files.under(name, chunks)
        self._commit(block + 1, str(keys[block]), made)

    def write_rows(self, block: int, columns: Mapping[str, Column], rows: Sequence[Row]) -> None:
        """`write`, from a dictionary for each row. An empty one gets each column's blank."""
        made: dict[str, Any] = {}
        for name, column in columns.items():
            blank = column.blank_row()
            values = [np.asarray(row[name], column.dtype) if row else blank for row in rows]
            made[name] = values if column.ragged else np.array(values)
        self.write(block, made)

    def read(self, block: int, *names: str) -> dict[str, Any]:
        """A block's columns as they were written: all of them, or those named."""
        facts, keys, metadata = _header(self)
        size, ragged = facts["block_size"], facts["ragged"]
        names = names or tuple(zarr_files.array_names(metadata))
        needed = {*names, *(ragged[name][0] for name in names if name in ragged)}
        _, found = self._fetch(block + 1, keys[block], lambda path: path.split("/")[0] in needed)
        found |= metadata
        span = slice(block * size, (block + 1) * size)
        columns: dict[str, Any] = {
            name: zarr_files.decode(zarr_files.within(name, found), span)
            for name in needed - ragged.keys()
        }
        for name in needed & ragged.keys():
            start, stop = columns[ragged[name][0]].T
            values = zarr_files.decode(zarr_files.within(name, found), slice(start[0], stop[-1]))
            columns[name] = np.split(values, stop[:-1] - start[0])
        return {name: columns[name] for name in names}

    def pieces(self, rows: Sequence[int] | np.ndarray, name: str) -> Iterator[np.ndarray]:
        """One column at rising rows, a block at a time."""
        blocks, within = np.divmod(np.asarray(rows, int), self.block_size)
        numbers, starts = np.unique(blocks, return_index=True)
        for block, chosen in zip(numbers.tolist(), np.split(within, starts[1:]), strict=False):
            yield self.read(block, name)[name][chosen]

    def column(self, name: str, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """One column that is not ragged, at one or more rising rows, as one array."""
        whole, start = np.empty(0), 0
        for piece in self.pieces(rows, name):
            if not start:
                whole = np.empty((len(rows), *piece.shape[1:]), piece.dtype)
            whole[start : start + len(piece)] = piece
            start += len(piece)
        return whole

    def rows(self, rows: Iterable[int], *names: str) -> list[Row]:
        """Some rows in the order given, with all of their columns or those named."""
        wanted, found = [int(row) for row in rows], dict[int, Row]()
        read = functools.lru_cache(maxsize=1)(lambda block: self.read(block, *names))
        for row in sorted(set(wanted)):
            block, within = divmod(row, self.block_size)
            found[row] = {name: _own(values[within]) for name, values in read(block).items()}
        return [found[row] for row in wanted]

    def take(self, rows: Iterable[int], *names: str) -> dict[str, list]:
        """`rows`, as a list for each of the named columns."""
        found = self.rows(rows, *names)
        return {name: [row[name] for row in found] for name in names}


class _Header(NamedTuple):
    facts: Record
    keys: dict[int, str | None]  #: of the blocks
    metadata: Files  #: of the columns


@functools.lru_cache(maxsize=256)
def _header(table: Table) -> _Header:
    facts, metadata = table._fetch(0, table.key, lambda path: not path.startswith(f"{ROW_KEYS}/"))
    return _Header(facts, records.block_keys(facts), metadata)


def _own(value: Any) -> Any:
    """A view would keep its whole block alive."""
    return value.copy() if np.ndim(value) else value


def _metadata(layout: Layout) -> tuple[Files, dict[str, list]]:
    """Each array's metadata file, and each ragged one's offsets and shard length."""
    columns, widest = dict(layout.columns), dict[str, int]()
    for column in layout.columns.values():
        if column.ragged:  # those of one entry share their offsets, and so their chunking
            width = math.prod(column.dims.values())
            widest[column.ragged] = max(widest.get(column.ragged, 1), width)
            columns[f"{column.ragged}_offsets"] = Column(np.int64, {"bound": 2})
    made, ragged = Files(), {}
    for name, column in columns.items():
        tail = list(column.dims.values())
        length, chunk, shards = layout.rows, layout.block_size, None
        if column.ragged:
            entries = max(layout.block_size * column.most, 1)
            chunk = max(min(_VALUES_PER_CHUNK // widest[column.ragged], entries), 1)
            shard = math.ceil(entries / chunk) * chunk
            length = math.ceil(layout.rows / layout.block_size) * shard
            shards = [shard, *tail]
            ragged[name] = [f"{column.ragged}_offsets", shard]
        made[f"{name}/{METADATA}"] = zarr_files.array_metadata(
            [column.ragged or layout.dimension, *column.dims],
            [length, *tail],
            column.dtype,
            [chunk, *tail],
            shards=shards,
            compress=column.compress,
            blank=column.blank,
        )
    return made, ragged
