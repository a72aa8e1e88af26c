"""A store's catalogue: the table that says which image each row is."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.stages import key_of
from fgvc_dask.storage.tables import Column, Layout, Table

IMAGES = "images"
_PER_BLOCK = 4096


def catalogue_layout(images: Catalogue) -> Layout:
    columns = {
        name: Column(values.dtype, {"xywh": 4} if name == "box" else {})
        for name, values in images.columns.items()
    }
    blocks = range(-(-len(images) // _PER_BLOCK))
    made_from = {block: key_of(_block(images, block)) for block in blocks}
    return Layout(columns, len(images), _PER_BLOCK, made_from)


def write_catalogue(table: Table, images: Catalogue) -> None:
    """Into a table that was declared with their `catalogue_layout`."""
    for block in table.blocks:
        if not table.has(block):
            table.write(block, _block(images, block))


def catalogue_parts(table: Table) -> Iterator[Catalogue]:
    """All of the images, a few thousand at a time."""
    return (Catalogue.joined([table.read(block)]) for block in table.blocks)


def read_catalogue(table: Table) -> Catalogue:
    return Catalogue.joined(table.read(block) for block in table.blocks)


def read_images(table: Table, rows: Iterable[int]) -> list[Image]:
    places = (divmod(int(row), table.block_size) for row in rows)
    return [_cached_block(table, block)[within] for block, within in places]


def _block(images: Catalogue, block: int) -> dict[str, np.ndarray]:
    return images.take(slice(block * _PER_BLOCK, (block + 1) * _PER_BLOCK)).columns


@functools.lru_cache(maxsize=4)
def _cached_block(table: Table, block: int) -> list[Image]:
    return list(Catalogue.joined([table.read(block)]))
