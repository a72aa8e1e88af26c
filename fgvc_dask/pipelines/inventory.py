"""The first pass over the images: which can be read, and a digest of each one's pixels."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from fgvc_dask.errors import Error
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.storage.images import Findings, Image

CRASHES = "it crashes the process that works on it"
_BLOCKS_PER_WAVE = 400
_NAMED_IN_WARNINGS = 20
Item = TypeVar("Item")  #: an image, or a request that holds one
log = logging.getLogger(__name__)


def block_size(images: int, most: int = 256) -> int:
    """Images in a task: enough tasks to share out, and few enough to keep them and files large."""
    return min(max(1 << (images // 100).bit_length() >> 1, 8), most)


def in_blocks(items: Sequence, size: int) -> list[Sequence]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def take_inventory(cluster: Cluster, listed: list[Image], known: list[Image]) -> list[Image]:
    """The images with their `Findings`. A file that is `known` and unchanged is not read again."""
    found = {
        (i.path, i.stamp): Findings(  # other errors depend on the data set
            CRASHES if i.error == CRASHES else "", i.digest, i.checksum, i.width, i.height
        )
        for i in known
        if i.digest or i.error == CRASHES
    }
    fresh = [i for i in listed if not i.error and (i.path, i.stamp) not in found]
    probed = map_images(
        cluster, "Checking images", Call(_probe), fresh, lambda _: Findings(CRASHES)
    )
    found.update(zip(((i.path, i.stamp) for i in fresh), probed, strict=True))
    images = [
        i if i.error else dataclasses.replace(i, **found[i.path, i.stamp]._asdict()) for i in listed
    ]
    if all(image.error for image in images):
        raise Error(f"No image can be used ({images[0].name}: {images[0].error}).")
    return images


def map_images(
    cluster: Cluster,
    title: str,
    call: Call,
    images: Sequence[Item],
    crashed: Callable[[Item], object],
) -> list:
    """A result for each image, from a call on each block. One that kills workers is isolated.

    These images are in no store, so tasks carry them. Going in waves keeps each graph small.
    """

    def one_by_one(block: Sequence[Item]) -> list:
        return [cluster.map("", call, [[i]], lambda one: [crashed(one[0])])[0][0] for i in block]

    waves = in_blocks(in_blocks(images, block_size(len(images), most=64)), _BLOCKS_PER_WAVE)
    results = []
    for number, wave in enumerate(waves, start=1):
        step = title if len(waves) == 1 else f"{title}, {number} of {len(waves)}"
        results += [r for block in cluster.map(step, call, wave, one_by_one) for r in block]
    return results


def warn_of_left_out(images: Sequence[Image]) -> None:
    left_out = [image for image in images if image.error]
    for image in left_out[:_NAMED_IN_WARNINGS]:
        log.warning("Left out %s: %s", image.name, image.error)
    if len(left_out) > _NAMED_IN_WARNINGS:
        log.warning("Left out %d more images", len(left_out) - _NAMED_IN_WARNINGS)


def _probe(images: Sequence[Image]) -> list[Findings]:
    return [image.probe() for image in images]
