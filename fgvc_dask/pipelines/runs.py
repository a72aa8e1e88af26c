"""A run in progress: its images, and the stages that it makes from them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fgvc_dask.errors import DamagedStore
from fgvc_dask.pipelines.blocks import Filling, Order, Share, block_size, in_blocks
from fgvc_dask.pipelines.cluster.session import Cluster, WorkerCrashed
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.storage.catalogue import Catalogue, KeyIndex, mixed
from fgvc_dask.storage.image_tables import IMAGES, catalogue_layout, write_catalogue
from fgvc_dask.storage.stages import key_of, number_of
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.tables import Column, Layout, Table


class Output(NamedTuple):
    """A table for `Run.fill` to make. A row depends on its image's content, and on this alone."""

    name: str
    columns: Mapping[str, Column]
    settings: Any  #: JSON: versions, settings, and the keys of the stages that it is made with
    wanted: np.ndarray | None = None  #: a mask of the rows that are needed, if not all usable ones
    per_row: np.ndarray | None = None  #: a whole number for all else that each row depends on


class ImageCrashed(Exception):
    """Its argument is the image's row."""


@dataclass
class Run:
    cluster: Cluster
    images: Catalogue  #: in the order of the store's rows
    store: Store  #: as it was before: if it is finished, its result stands until this one does
    lease: str
    most_per_block: int = 256
    stages: dict[str, str] = field(default_factory=dict)  #: the keys of those that the run uses

    def __post_init__(self) -> None:
        self.block_size = block_size(len(self.images), self.most_per_block)
        #: The images, for tasks to look rows up in with `read_images`.
        self.catalogue = self.table(IMAGES, catalogue_layout(self.images))
        write_catalogue(self.catalogue, self.images)

    @functools.cached_property
    def contents(self) -> np.ndarray:
        return self.images.contents()

    def stage(self, name: str, *made_from: Any) -> Table:
        """A stage of this run's store, keyed by everything that it is made from."""
        return self._use(name, key_of(*made_from))

    def keep(self, name: str) -> Table:
        """A stage of the store's finished result, which stays as it is."""
        return self._use(name, self.store.stage(name).key)

    def table(self, name: str, layout: Layout, row_keys: np.ndarray | None = None) -> Table:
        """A table, declared and ready for its blocks."""
        table = self._use(name, layout.key)
        table.declare(layout, row_keys)
        return table

    def rows(self, block: int) -> range:
        return range(block * self.block_size, min((block + 1) * self.block_size, len(self.images)))

    def fill(
        self, title: str, outputs: Sequence[Output], work: Callable, *args: Any, until: int = 0
    ) -> dict[str, Table]:
        """Make tables in one pass over the images, and return them by name.

        ``work(*args, block)`` takes a `Block`. For each of its rows it yields a `Row` for each of
        that row's missing tables, by the table's name. A row that the store already has, under any
        number, is copied and not made again. Rows that are not wanted are blank.

        With ``until``, only the blocks that hold the rows below it are made for now.
        """
        tables, earlier, shares = {}, {}, dict[int, dict[str, Share]]()
        for output in outputs:
            keys = self.row_keys(output)
            by_block = in_blocks(keys, self.block_size)
            made_from = {block: part for block, part in enumerate(by_block) if part.any()}
            layout = Layout(output.columns, len(keys), self.block_size, made_from)
            tables[output.name] = self.table(output.name, layout, keys)
            earlier[output.name], sources = self.earlier(output.name, keys)
            for block, part in made_from.items():
                share = Share(part != 0, sources[self.rows(block)])
                shares.setdefault(block, {})[output.name] = share

        columns = {output.name: output.columns for output in outputs}
        work = functools.partial(work, *args)
        filling = Filling(self.catalogue, tables, columns, earlier, work, self.cluster.scratch)
        orders = [Order(block, self.rows(block), shares[block]) for block in sorted(shares)]
        orders = [order for order in orders if not until or order.rows.start < until]

        def blame(order: Order) -> None:
            """Work on each of the block's images alone; if none is at fault, try it again."""
            for row in order.rows:
                try:
                    self.cluster.map("", Call(filling.rehearse, order), [row])
                except WorkerCrashed:
                    raise ImageCrashed(row) from None
            self.cluster.map("", Call(filling.make_block), [order])

        self.cluster.map(title, Call(filling.make_block), orders, blame)
        return tables

    def row_keys(self, output: Output) -> np.ndarray:
        """A uint64 for all that each row of a table depends on; 0 for a row that is not wanted."""
        shapes = {
            name: [np.dtype(c.dtype).str, *c.dims.values()] for name, c in output.columns.items()
        }
        keys = mixed(self.contents, number_of(output.settings, shapes))
        if output.per_row is not None:
            keys = mixed(keys, output.per_row)
        wanted = self.contents != 0
        if output.wanted is not None:
            wanted &= output.wanted
        return np.where(wanted, keys, np.uint64(0))

    def _use(self, name: str, key: str) -> Table:
        self.stages[name] = key
        return Table(self.store.location, name, key, self.lease, pending=self.store.finished)

    def earlier(self, name: str, keys: np.ndarray) -> tuple[Table | None, np.ndarray]:
        """The finished result's table of this name, and its row for each key, or −1."""
        try:
            table = self.store.stage(name)
            return table, KeyIndex(table.row_keys()).find(keys)
        except DamagedStore:
            return None, np.full(len(keys), -1)
