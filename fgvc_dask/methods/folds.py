"""Dealing images into folds, so that each can be scored by a classifier that has not seen it."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fgvc_dask.methods.learners import FOLDS

_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


def families(keys: np.ndarray, links: np.ndarray) -> np.ndarray:
    """For each row, the least of the ``keys`` of all the rows that (m, 2) ``links`` join it to."""
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), (len(keys), len(keys)))
    count, component = connected_components(graph, directed=False)
    least = np.full(count, np.iinfo(keys.dtype).max, keys.dtype)
    np.minimum.at(least, component, keys)
    return least[component]


def links_between_equals(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(m, 2): each of these rows, with the first of them that has its value."""
    _, first, inverse = np.unique(values[rows], return_index=True, return_inverse=True)
    return np.column_stack([rows, rows[first[inverse]]])


def deal(labels: np.ndarray, family: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Each row's fold. Families stay whole, and each class goes round the folds in turn.

    Even and odd folds make two halves. A row whose entry in ``halves`` is 0 or 1, not −1, takes its
    family to that half.
    """
    keys, member_of = np.unique(family, return_inverse=True)
    label, half = np.full(len(keys), labels.max()), np.full(len(keys), -1)
    np.minimum.at(label, member_of, labels)
    np.maximum.at(half, member_of, halves)
    in_turn = np.lexsort((keys, label))
    free = in_turn[half[in_turn] < 0]
    half[free] = np.arange(len(free)) % 2
    fold = np.empty(len(keys), np.int8)
    for side in (0, 1):
        dealt = in_turn[half[in_turn] == side]
        fold[dealt] = (side + 2 * np.arange(len(dealt))) % FOLDS
    return fold[member_of]


def even_sample(labels: np.ndarray, family: np.ndarray, size: int) -> np.ndarray:
    """A mask of up to ``size`` rows, taken from the classes in turn, a family at a time."""
    # A family's key is the least of its members', so by that the largest would come first.
    by_class = np.lexsort((family * _SCRAMBLER, labels))
    ranks = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    chosen = np.zeros(len(labels), bool)
    chosen[by_class[np.argsort(ranks, kind="stable")[:size]]] = True
    return chosen
