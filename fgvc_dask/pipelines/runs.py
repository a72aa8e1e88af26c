"""A run in progress: its images, and the stages that it makes from them a block at a time."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fgvc_dask.pipelines.cluster.session import Cluster, WorkerCrashed
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.stages import key_of
from fgvc_dask.storage.store import read_images
from fgvc_dask.storage.tables import Column, Table


class Block(NamedTuple):
    """What one task works on: rows of one block, and the tables that still lack them."""

    number: int
    rows: range
    images: list[Image]  #: some may have an ``error``; they still need a row in every column
    missing: list[str]
    first: int  #: the block's first row; ``rows`` is only part of a block while a crash is traced


class Output(NamedTuple):
    """A table for `Run.fill` to make."""

    name: str
    columns: Mapping[str, Column]
    settings: Any  #: all but its images that a block is made from, such as other stages' keys
    rows: range | None = None  #: the rows that are needed, if not all; blocks are made whole
    #: More that a block depends on, given its number; for a table made from tables.
    per_block: Callable[[int], Any] | None = None


class ImageCrashed(Exception):
    """Its argument is the image's row."""


@dataclass
class Run:
    cluster: Cluster
    images: list[Image]  #: in the order of the store's rows
    table: Table  #: the same, for tasks to look rows up in with `read_images`
    block_size: int
    stages: dict[str, str] = field(default_factory=dict)  #: the keys of those that it uses

    def stage(self, name: str, *made_from: Any) -> Table:
        """A stage of this run's store, keyed by everything that it is made from."""
        self.stages[name] = key_of(*made_from)
        return dataclasses.replace(self.table, name=name, key=self.stages[name])

    def blocks(self, rows: range) -> range:
        """The numbers of the blocks that hold these rows."""
        return range(rows.start // self.block_size, -(-rows.stop // self.block_size))

    def rows(self, block: int) -> range:
        return range(block * self.block_size, min((block + 1) * self.block_size, len(self.images)))

    def fill(
        self, title: str, outputs: Sequence[Output], work: Callable, *args: Any
    ) -> dict[str, Table]:
        """Make tables in one pass over the images, and return them by name.

        ``work(*args, block)`` takes a `Block` and returns the columns of each of its ``missing``
        tables, by the table's name. Blocks that are already in the store are not made again.
        """
        tables, wanted = {}, dict[int, dict[str, str]]()
        identities = [
            key_of([self.images[row].identity for row in self.rows(block)])
            for block in self.blocks(range(len(self.images)))
        ]
        for name, columns, settings, rows, per_block in outputs:
            blocks = self.blocks(range(len(self.images)) if rows is None else rows)
            made_from = key_of(settings)
            keys = {b: key_of(made_from, identities[b], per_block and per_block(b)) for b in blocks}
            tables[name] = self.stage(name, repr(columns), len(self.images), keys)
            tables[name].declare(columns, len(self.images), self.block_size, blocks)
            for block, key in keys.items():
                wanted.setdefault(block, {})[name] = key

        def blame(order: _Order) -> None:
            """Work on each of the block's images alone; if none is at fault, try it again."""
            alone = {
                row: dataclasses.replace(order, rows=range(row, row + 1)) for row in order.rows
            }
            self._find_crash(Call(_work, self.table, work, args), alone)
            self.cluster.map("", make, [order])

        make = Call(_make_block, self.table, tables, work, args)
        orders = [
            _Order(block, block * self.block_size, self.rows(block), keys)
            for block, keys in sorted(wanted.items())
        ]
        self.cluster.map(title, make, orders, blame)
        return tables

    @contextmanager
    def blaming(self, rows: Iterable[int], call: Call) -> Iterator[None]:
        """If tasks outside `fill` kill workers, look for an image on which ``call([row])`` does."""
        try:
            yield
        except WorkerCrashed:
            self._find_crash(call, {row: [row] for row in rows})
            raise

    def _find_crash(self, call: Call, arguments: Mapping[int, Any]) -> None:
        for row, argument in arguments.items():
            try:
                self.cluster.map("", call, [argument])
            except WorkerCrashed:
                raise ImageCrashed(row) from None


@dataclass(frozen=True)
class _Order:
    block: int
    first: int
    rows: range
    keys: dict[str, str]  #: of this block, in each table that needs it


def _make_block(
    images: Table, tables: dict[str, Table], work: Callable, args: tuple, order: _Order
) -> None:
    keys = {name: key for name, key in order.keys.items() if not tables[name].has(order.block, key)}
    if keys:
        made = _work(images, work, args, dataclasses.replace(order, keys=keys))
        for name, key in keys.items():
            tables[name].write(order.block, key, made[name])


def _work(images: Table, work: Callable, args: tuple, order: _Order) -> dict:
    listed = read_images(images, order.rows)
    return work(*args, Block(order.block, order.rows, listed, list(order.keys), order.first))
