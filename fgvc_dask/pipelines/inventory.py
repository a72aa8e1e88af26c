"""The first pass over the images: which can be read, and a digest of each one's pixels."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from fgvc_dask.errors import Error
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.storage.images import Image

CRASHES = "it crashes the process that works on it"
_FOUND_BY_PROBING = ("digest", "checksum", "width", "height")
_NAMED_IN_WARNINGS = 20
Item = TypeVar("Item")  #: an image, or a request that holds one
log = logging.getLogger(__name__)


def block_size(images: int, most: int = 256) -> int:
    """Images in a task: enough tasks to share out, and few enough to keep them and files large."""
    return min(max(1 << (images // 100).bit_length() >> 1, 8), most)


def in_blocks(items: Sequence, size: int) -> list[Sequence]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def take_inventory(cluster: Cluster, listed: list[Image], known: list[Image]) -> list[Image]:
    """The images, each `Image.probed`. A file that is `known` and unchanged is not read again."""
    unchanged = {(i.path, i.stamp): i for i in known if i.digest or i.error == CRASHES}
    fresh = [i for i in listed if not i.error and (i.path, i.stamp) not in unchanged]
    probed = map_images(
        cluster, "Checking images", Call(_probe), fresh, lambda image: image.left_out(CRASHES)
    )
    found = unchanged | {(image.path, image.stamp): image for image in probed}
    images = [
        image if image.error else _with_findings(image, found[image.path, image.stamp])
        for image in listed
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
    """A result for each image, from a call on each block. One that kills workers is isolated."""

    def one_by_one(block: Sequence[Item]) -> list:
        return [cluster.map("", call, [[i]], lambda one: [crashed(one[0])])[0][0] for i in block]

    results = cluster.map(title, call, in_blocks(images, block_size(len(images))), one_by_one)
    return [result for block in results for result in block]


def warn_of_left_out(images: Sequence[Image]) -> None:
    left_out = [image for image in images if image.error]
    for image in left_out[:_NAMED_IN_WARNINGS]:
        log.warning("Left out %s: %s", image.name, image.error)
    if len(left_out) > _NAMED_IN_WARNINGS:
        log.warning("Left out %d more images", len(left_out) - _NAMED_IN_WARNINGS)


def _probe(images: Sequence[Image]) -> list[Image]:
    return [image.probed() for image in images]


def _with_findings(image: Image, probed: Image) -> Image:
    findings = {name: getattr(probed, name) for name in _FOUND_BY_PROBING}
    keeps_error = not probed.digest or probed.error == CRASHES  # others depend on the data set
    return dataclasses.replace(image, error=probed.error if keeps_error else "", **findings)
