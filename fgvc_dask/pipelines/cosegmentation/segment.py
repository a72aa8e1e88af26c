"""Apply a fitted group to new images."""

import dataclasses
import functools
import logging
import math
import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.models.cosegmentation.cosegmenter import ENOUGH_PIXELS, Cosegmenter, Outline
from fgvc_dask.pipelines.cosegmentation.outputs import Cut, MaskOutputs
from fgvc_dask.pipelines.cosegmentation.saved import load_cosegmenter
from fgvc_dask.pipelines.dispatch import apply_to_each
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.storage import files, places
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.datasets import read_inputs
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.masks import unpack_mask
from fgvc_dask.storage.model_files import load_model, open_model

_WORTH_A_CLUSTER = 50  # images; fewer are done before a local cluster would have started
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segment:
    """What was found in one image; or, for an image that cannot be used, its `error`."""

    image: Image
    contains_object: bool = False
    score: float = math.nan
    quality: float = math.nan
    box: tuple[int, ...] = (0, 0, 0, 0)  #: ``x, y, width, height``
    _packed: bytes = field(default=b"", repr=False)

    @property
    def path(self) -> str:
        return self.image.path

    @property
    def error(self) -> str | None:
        return self.image.error or None

    @property
    def mask(self) -> np.ndarray:
        """bool (height, width)."""
        if self.error:
            raise Error(f"{self.path} has no mask, as {self.error}.")
        return unpack_mask(np.frombuffer(zlib.decompress(self._packed), np.uint8), self.image)


class Segments(list[Segment]):
    """One for each image, in their order."""

    metrics: dict[str, Any]  #: as ``--json`` prints them


def segment(
    store: Location,
    images: Location | Iterable[Location],
    *,
    group: str | None = None,
    model: str | None = None,
    masks: Location | None = None,
    cutouts: Location | None = None,
    coco: Location | None = None,
    truth: Location | None = None,
    output: Location | None = None,
    overwrite: bool = False,
    **cluster: Unpack[ClusterOptions],
) -> Segments:
    """Cut a fitted group's object out of new images. The outputs are those of `coseg`.

    Args:
        store: one that `coseg` made, or a file that `export` wrote.
        images: files, folders or CSV lists.
        group: which of the model's groups to apply, if it has several.
        model: where the group's network is, if it has moved or is not yet downloaded.
        overwrite: let the outputs replace files that are not this command's own.
        cluster: as for `coseg`. With none, a few images are done in this process.
    """
    load = functools.partial(load_cosegmenter, group=group, network=model)
    _, (name, cosegmenter) = load_model(open_model(store), load)
    inputs = _as_paths(images)
    listed = _list_images(inputs, name, truth)
    outputs = MaskOutputs.checked(
        [store, *inputs],
        listed,
        masks=masks,
        cutouts=cutouts,
        coco=coco,
        output=output,
        truth=truth,
        overwrite=overwrite,
    )
    found = Segments(_segment_all(cosegmenter, listed, cluster))
    left_out = [one for one in found if one.error]
    if len(left_out) == len(found):
        raise Error(f"No image can be used ({found[0].image.name}: {found[0].error}).")
    if left_out:
        example = left_out[0].image.name, left_out[0].error
        log.warning("%d images have no mask, such as %s: %s", len(left_out), *example)

    cuts = [Cut(one.image, one.contains_object, one.score, one.quality, one.box) for one in found]
    scores = outputs.write(cuts, lambda rows: (found[row].mask for row in rows))
    rejected = sum(not one.contains_object for one in found) - len(left_out)
    found.metrics = {"images": len(found), "left_out": len(left_out), "rejected": rejected}
    found.metrics |= {"group": name, **(scores.summary if scores else {})}
    return found


def _as_paths(images: Any) -> list[Location]:
    inputs = [images] if isinstance(images, str | os.PathLike) else list(images)
    if not all(isinstance(item, str | os.PathLike) for item in inputs):
        raise Error("segment reads image files: save the pictures, and name their paths.")
    return inputs


def _list_images(inputs: Sequence[Location], group: str, truth: Location | None) -> Catalogue:
    """Each image once, named from the folder that holds them all, as its mask will be."""
    listed = read_inputs(inputs)
    _, first = np.unique(listed.path, return_index=True)
    listed = listed.take(np.sort(first))
    if truth is not None:
        is_truth = np.strings.startswith(listed.path, f"{files.absolute(truth)}/")
        listed = listed if is_truth.all() else listed.take(~is_truth)
    for root in places.upwards(files.absolute(inputs[0])):
        prefix = f"{root.rstrip('/')}/"
        if np.strings.startswith(listed.path, prefix).all():
            listed.name[:] = np.strings.replace(listed.path, prefix, "", 1)
            break
    listed.label[:] = group
    return listed


def _segment_all(
    cosegmenter: Cosegmenter, listed: Catalogue, options: ClusterOptions
) -> list[Segment]:
    return apply_to_each(
        "Cutting masks",
        _segment_block,
        (cosegmenter,),
        listed,
        images=listed,
        failed=_failed,
        worth_a_cluster=_WORTH_A_CLUSTER,
        options=options,
    )


def _failed(image: Image, reason: str) -> Segment:
    return Segment(image.left_out(reason))


def _segment_block(cosegmenter: Cosegmenter, images: Iterable[Image]) -> list[Segment]:
    found = []
    for image in images:
        try:
            found.append(_segment_image(cosegmenter, image))
        except UnreadableImage as error:
            found.append(_failed(image, str(error)))
    return found


def _segment_image(cosegmenter: Cosegmenter, image: Image) -> Segment:
    picture = image.load(ENOUGH_PIXELS)
    graph = cosegmenter.method.graph_of(picture.rgb)
    shape, verdict = (picture.height, picture.width), cosegmenter.judge(graph)
    if verdict.contains_object:
        outline = cosegmenter.outline(picture.rgb, graph, shape)
    else:
        outline = Outline.empty(shape, graph)
    sized = dataclasses.replace(image, width=picture.width, height=picture.height)
    packed = zlib.compress(np.packbits(outline.mask).tobytes(), 1)
    return Segment(
        sized, verdict.contains_object, verdict.score, outline.quality, outline.box, packed
    )
