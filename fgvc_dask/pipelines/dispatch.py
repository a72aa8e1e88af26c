"""Apply a model to images that are in no store: here if that is quicker, or else on a cluster."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

import numpy as np

from fgvc_dask.pipelines import pools
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.cluster.launcher import warm_up
from fgvc_dask.pipelines.options import ClusterOptions, given
from fgvc_dask.storage.images import Image

_MOST_PER_BLOCK = 16


def apply_to_each[Answer, Item](
    title: str,
    work: Callable[..., list[Answer]],
    arguments: tuple,
    items: Sequence[Item],
    *,
    images: Sequence[Image],
    failed: Callable[[Item, str], Answer],
    worth_a_cluster: int,
    options: ClusterOptions,
) -> list[Answer]:
    """An answer for each item, from ``work(*arguments, some_items)``.

    Args:
        images: those of the items, which the workers must be able to read.
        failed: the answer for an item that kills its workers, given the reason.
        worth_a_cluster: with no options, fewer items than this never start one.
    """
    are_few = len(items) < worth_a_cluster
    if not given(options) and (are_few or _forks_match_a_cluster()):
        with suppress(BrokenProcessPool):  # a cluster finds the image that is to blame
            return apply_here(functools.partial(work, *arguments), items, "" if are_few else title)
    warm_up(work.__module__, given(options))
    # Dask takes a second to import, which a few images should not wait for.
    from fgvc_dask.pipelines.cluster.checks import check_access
    from fgvc_dask.pipelines.cluster.session import open_cluster
    from fgvc_dask.pipelines.cluster.tasks import Call
    from fgvc_dask.pipelines.inventory import CRASHES, map_images

    def run_of(rows: np.ndarray) -> Sequence[Item]:
        return items[rows[0] : rows[-1] + 1]

    with open_cluster(options) as cluster:
        check_access(cluster.client, images, [])
        call, rows = Call(work, *arguments), np.arange(len(items))
        blocks = map_images(cluster, title, call, rows, run_of, lambda item: failed(item, CRASHES))
        return [answer for _, answers in blocks for answer in answers]


def _forks_match_a_cluster() -> bool:
    """Whether the cluster would be a local one, of no more workers than there would be forks."""
    import dask.config

    is_remote = any(dask.config.get(f"scheduler-{key}", None) for key in ("address", "file"))
    return pools.can_fork() and not is_remote and pools.cores() <= pools.MOST_AT_ONCE


def apply_here[Item, Answer](
    work: Callable[[Sequence[Item]], list[Answer]], items: Sequence[Item], title: str = ""
) -> list[Answer]:
    """With no cluster. An empty title shows no progress."""
    size = min(math.ceil(len(items) / pools.MOST_AT_ONCE), _MOST_PER_BLOCK)
    blocks = in_blocks(items, max(size, 1))
    with pools.mapping(work, blocks) as results:
        if title:
            from fgvc_dask.pipelines.progress import Progress

            results = Progress().counted(title, results, len(blocks))
        return [answer for answers in results for answer in answers]
