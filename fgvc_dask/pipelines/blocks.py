"""What one task of `Run.fill` does: a block of rows, in each table that still lacks it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fgvc_dask.errors import DamagedStore
from fgvc_dask.storage.image_tables import read_images
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.scratch import Scratch
from fgvc_dask.storage.tables import Column, Row, Table


def block_size(images: int, most: int = 256) -> int:
    """Images in a task: enough tasks to share out, and few enough to keep them and files large."""
    hundredth = power_of_two_within(images // 100)
    return min(max(hundredth, 8 if images < 200 else 16), most)


def power_of_two_within(number: int) -> int:
    """The largest that is no larger than the number, or 0 for 0."""
    return 1 << number.bit_length() >> 1


def in_blocks(items: Sequence | np.ndarray, size: int) -> list:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Block(NamedTuple):
    """The rows that need work, in rising order. None of their images is left out."""

    rows: list[int]
    images: list[Image]
    missing: list[list[str]]  #: for each row, the tables that lack it
    #: Given a table's name, those rows of the block that it does not lack, by their number.
    known: Callable[[str], dict[int, Row]]
    scratch: Scratch | None


class Share(NamedTuple):
    """A table's part in a block."""

    wanted: np.ndarray  #: a mask of the block's rows
    sources: np.ndarray  #: each row's number in the earlier table, or −1


@dataclass(frozen=True)
class Order:
    block: int
    rows: range
    shares: dict[str, Share]


@dataclass(frozen=True)
class Filling:
    catalogue: Table
    tables: Mapping[str, Table]
    columns: Mapping[str, Mapping[str, Column]]
    earlier: Mapping[str, Table | None]
    work: Callable[[Block], Iterable[Mapping[str, Row]]]
    scratch: Scratch | None

    def make_block(self, order: Order) -> None:
        for name, made in self._make_rows(order, order.rows).items():
            rows = [made.get(row, {}) for row in order.rows]
            self.tables[name].write_rows(order.block, self.columns[name], rows)

    def rehearse(self, order: Order, row: int) -> None:
        """Do one row's work and drop the result, to see whether the process survives."""
        self._make_rows(order, [row])

    def _make_rows(self, order: Order, rows: Sequence[int]) -> dict[str, dict[int, Row]]:
        """The rows of each table that lacks the block."""
        lacking = [name for name in order.shares if not self.tables[name].has(order.block)]
        made = {name: self._copied(name, order) for name in lacking}

        def missing(row: int) -> list[str]:
            wanting = [
                name for name in lacking if order.shares[name].wanted[row - order.rows.start]
            ]
            return [name for name in wanting if row not in made[name]]

        def known(name: str) -> dict[int, Row]:
            if name in made or name not in order.shares:
                return dict(made.get(name, {}))
            wanted = np.array(order.rows)[order.shares[name].wanted].tolist()
            return dict(zip(wanted, self.tables[name].rows(wanted), strict=True))

        needs = {row: names for row in rows if (names := missing(row))}
        if needs:
            images = read_images(self.catalogue, needs)
            block = Block(list(needs), images, list(needs.values()), known, self.scratch)
            for (row, names), results in zip(needs.items(), self.work(block), strict=True):
                for name in names:
                    made[name][row] = results[name]
        return made

    def _copied(self, name: str, order: Order) -> dict[int, Row]:
        """The rows that the finished result already has."""
        earlier, (wanted, sources) = self.earlier[name], order.shares[name]
        found = wanted & (sources >= 0)
        if earlier and found.any():
            with suppress(DamagedStore):
                rows = earlier.rows(sources[found], *self.columns[name])
                return dict(zip(np.array(order.rows)[found].tolist(), rows, strict=True))
        return {}
