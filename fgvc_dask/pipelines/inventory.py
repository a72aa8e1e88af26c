"""The first pass over the images: which can be read, and a digest of each one's pixels."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from fgvc_dask.errors import TOO_LITTLE_MEMORY, Error
from fgvc_dask.pipelines.blocks import block_size, in_blocks
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.storage.catalogue import Catalogue, KeyIndex, text_keys
from fgvc_dask.storage.images import Findings, Image
from fgvc_dask.storage.scratch import Scratch

CRASHES = "it crashes the process that works on it, perhaps for want of memory"
#: Reasons that may lie with a worker and not with the image, so that each run tries it again.
_PASSING = (CRASHES.partition(",")[0], TOO_LITTLE_MEMORY)
_BLOCKS_PER_WAVE = 400
_NAMED_IN_WARNINGS = 20
log = logging.getLogger(__name__)


def take_inventory(
    cluster: Cluster, images: Catalogue, known: Iterable[Catalogue], enough_pixels: float
) -> None:
    """Fill in the images' `Findings`. A file that is ``known`` and unchanged is not read again.

    Large pictures are kept for the job, at the size that it will ask for.
    """
    files = text_keys(images.path, images.stamp)
    distinct, first, inverse = np.unique(files, return_index=True, return_inverse=True)
    index = KeyIndex(distinct)
    for part in known:
        found = index.find(text_keys(part.path, part.stamp))
        same = (found >= 0) & (part.digest != "")
        for name in Findings._fields[1:]:
            getattr(images, name)[first[found[same]]] = getattr(part, name)[same]

    fresh = np.sort(first[images.usable[first] & (images.digest[first] == "")])
    probe = Call(_probe, enough_pixels, cluster.scratch)
    probed = map_images(
        cluster, "Checking images", probe, fresh, images.take, lambda _: Findings(CRASHES)
    )
    for rows, findings in probed:
        for name, values in zip(Findings._fields, zip(*findings, strict=True), strict=True):
            getattr(images, name)[rows] = values

    repeats = np.flatnonzero(first[inverse] != np.arange(len(images)))  # one file, several boxes
    repeats = repeats[images.usable[repeats]]
    for name in Findings._fields:
        getattr(images, name)[repeats] = getattr(images, name)[first[inverse[repeats]]]


def require_usable(images: Catalogue) -> None:
    if not images.usable.any():
        raise Error(f"No image can be used ({images.name[0]}: {images.error[0]}).")


def may_be_retried(images: Catalogue) -> np.ndarray:
    return np.any([np.strings.startswith(images.error, reason) for reason in _PASSING], axis=0)


def map_images[Item](
    cluster: Cluster,
    title: str,
    call: Call,
    rows: np.ndarray,
    items_at: Callable[[np.ndarray], Sequence[Item]],
    crashed: Callable[[Item], object],
) -> Iterator[tuple[np.ndarray, list]]:
    """Each block's rows, with a result for each. An image that kills workers is isolated.

    These images are in no store, so tasks carry them. Going in waves keeps each graph small.
    """

    def alone(item: Item) -> object:
        return cluster.map("", call, [[item]], lambda _: [crashed(item)])[0][0]

    waves = in_blocks(in_blocks(rows, block_size(len(rows))), _BLOCKS_PER_WAVE)
    for number, wave in enumerate(waves, start=1):
        step = title if len(waves) == 1 else f"{title}, {number} of {len(waves)}"
        results = cluster.map(step, call, map(items_at, wave), lambda items: [*map(alone, items)])
        yield from zip(wave, results, strict=True)


def warn_of_left_out(images: Catalogue) -> None:
    left_out = np.flatnonzero(~images.usable)
    for image in images.take(left_out[:_NAMED_IN_WARNINGS]):
        log.warning("Left out %s: %s", image.name, image.error)
    if len(left_out) > _NAMED_IN_WARNINGS:
        log.warning("Left out %d more images", len(left_out) - _NAMED_IN_WARNINGS)


def _probe(
    enough_pixels: float, scratch: Scratch | None, images: Sequence[Image]
) -> list[Findings]:
    return [image.probe(enough_pixels, scratch) for image in images]
