"""Apply a model to images that are in no store: a few in this process, and more on a cluster."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fgvc_dask.pipelines.options import ClusterOptions, given
from fgvc_dask.pipelines.threads import single_threaded
from fgvc_dask.storage.images import Image

Item = TypeVar("Item")  #: an image, or a request that holds one
Answer = TypeVar("Answer")


def apply_to_each(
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
        worth_a_cluster: with no options, fewer items than this are done in this process.
    """
    if not given(options) and len(items) < worth_a_cluster:
        with single_threaded():
            return work(*arguments, items)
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
