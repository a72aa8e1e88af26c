"""Find the near copies among a run's images, from their fingerprints.

The client holds only the sketches, at 64 bytes an image. Very many are shared out among cells of
similar ones, and each cell is searched by a task of its own.
"""

import numpy as np

from fgvc_dask.methods import copies
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.storage.tables import Table

COLUMN = "fingerprint"
ALL_AT_ONCE = 16_384  #: images; up to so many, every pair of sketches is compared
PER_CELL = 1024  #: images that have a cell as their nearest, on average
PER_SLAB = 32_768  #: rows; a task reads the fingerprints of at most two such runs of rows
_PAIRS_PER_TASK = 32_768


def find_copies(run: Run, fingerprints: Table) -> tuple[np.ndarray, np.ndarray]:
    """(m, 2) pairs of rows, the earlier first, and their (m,) similarities in 0..1.

    A row is paired with a few earlier ones at most, which is enough to join up each family.
    """
    rows = np.flatnonzero(run.images.usable)
    slabs = in_blocks(rows, PER_SLAB)
    sketches = np.concatenate(run.cluster.map("", Call(_read_sketches, fingerprints), slabs))
    pairs = _candidates(run.cluster, sketches)
    batches = [rows[batch] for batch in _batches(pairs)]
    found = run.cluster.map("Comparing near copies", Call(_compare, fingerprints), batches)
    similarity = np.concatenate([np.empty(0, np.float32), *found])
    are_copies = similarity >= copies.LEAST_SIMILARITY
    return np.concatenate([np.empty((0, 2), int), *batches])[are_copies], similarity[are_copies]


def _candidates(cluster: Cluster, sketches: np.ndarray) -> np.ndarray:
    """The pairs of sketches that are worth comparing, each once."""
    cells = _cells(cluster, sketches)
    codes = np.empty(0, np.int64)
    for some_cells in in_blocks(cells, 128):  # in waves, which keeps each graph small
        wave = [(members, sketches[members]) for members in some_cells]
        found = np.concatenate(cluster.map("", Call(_search_cell), wave))
        codes = np.union1d(codes, found[:, 0].astype(np.int64) * len(sketches) + found[:, 1])
    return np.column_stack(np.divmod(codes, len(sketches)))


def _cells(cluster: Cluster, sketches: np.ndarray) -> list[np.ndarray]:
    """Overlapping sets of sketches, each in rising order."""
    if len(sketches) <= ALL_AT_ONCE:
        return [np.arange(len(sketches))]
    centres = copies.cell_centres(sketches, len(sketches) // PER_CELL)
    slabs = in_blocks(sketches, PER_SLAB)
    nearest = np.concatenate(cluster.map("", Call(copies.nearest_cells, centres), slabs))
    members = np.argsort(nearest.ravel(), kind="stable") // nearest.shape[1]
    return np.split(members, np.cumsum(np.bincount(nearest.ravel()))[:-1])


def _batches(pairs: np.ndarray) -> list[np.ndarray]:
    """The pairs, grouped so that a task need read only two slabs."""
    slabs = pairs // PER_SLAB
    order = np.lexsort(slabs.T)
    changes = np.flatnonzero(np.diff(slabs[order], axis=0).any(axis=1)) + 1
    groups = np.split(pairs[order], changes)
    return [batch for group in groups for batch in in_blocks(group, _PAIRS_PER_TASK)]


def _read_sketches(fingerprints: Table, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([*map(copies.sketches_of, fingerprints.pieces(rows, COLUMN))])


def _search_cell(cell: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    members, sketches = cell
    return members[copies.candidates(sketches)].astype(np.int32)


def _compare(fingerprints: Table, pairs: np.ndarray) -> np.ndarray:
    rows, places = np.unique(pairs, return_inverse=True)
    return copies.similarities(fingerprints.column(COLUMN, rows), places.reshape(-1, 2))
