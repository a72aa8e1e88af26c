"""From masks to what the user asked for: PNG files, COCO's JSON, a CSV, and scores."""

import functools
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.methods.segmentation.matting import cut_out
from fgvc_dask.methods.segmentation.scores import agreement, boundary_iou
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.storage import coco as coco_format
from fgvc_dask.storage import files, places
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.output_files import OutputFile
from fgvc_dask.storage.output_pictures import CUTOUTS, MASKS, OutputPicture, PictureFolder
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.picture_names import mask_names
from fgvc_dask.storage.truth import MaskFolder, TrueMask, check_size

COLUMNS = ("path", "group", "contains_object", "score", "quality", "x", "y", "width", "height")
MEASURES = ("P", "J", "boundary_IoU")
_PER_BLOCK = 8  # images, whose full-size masks a task may hold at once
log = logging.getLogger(__name__)

#: The bool (H, W) masks of some rows of the cuts. Tasks carry it.
ReadMasks = Callable[[Sequence[int]], Iterable[np.ndarray]]
#: Calls a function on each of some blocks, under a title.
MapBlocks = Callable[[str, Callable[[Any], Any], Sequence[Any]], list]


class Cut(NamedTuple):
    """What was found in an image, apart from its mask."""

    image: Image
    contains_object: bool
    score: float
    quality: float
    box: Sequence[float]  #: ``x, y, width, height``


class Scores(NamedTuple):
    summary: dict[str, Any]  #: ``scored``, each of `MEASURES`, and ``by_group``
    overlaps: np.ndarray  #: each cut's J, or NaN where it has no true mask


class _Order(NamedTuple):
    """What a task is to do with one image's mask."""

    row: int
    image: Image
    mask: OutputPicture | None
    cutout: OutputPicture | None
    truth: TrueMask | None
    annotate: bool


class _Receipt(NamedTuple):
    measures: tuple[float, ...] | None
    annotation: dict[str, Any] | None


def _map_here(title: str, function: Callable[[Any], Any], blocks: Sequence[Any]) -> list:
    return [function(block) for block in blocks]


@dataclass(frozen=True)
class MaskOutputs:
    """The outputs of `coseg` or `segment`. Each is None if it is not wanted."""

    named: Sequence[Location]  #: the inputs, as the user gave them
    listed_rows: dict[tuple[str, str], int]  #: by an image's path and group
    masks: PictureFolder | None
    cutouts: PictureFolder | None
    coco: OutputFile | None
    verdicts: OutputFile | None
    truth: MaskFolder | None

    @classmethod
    def checked(
        cls,
        inputs: Iterable[Location | None],
        listed: Sequence[Image],
        *,
        store: Location | None = None,
        examples: MaskFolder | None = None,
        masks: Location | None = None,
        cutouts: Location | None = None,
        coco: Location | None = None,
        output: Location | None = None,
        truth: Location | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Check every place, and the truth, before the work. ``store`` is one to be written."""
        named = [given for given in inputs if given is not None]
        paths = [image.path for image in listed]
        true_masks = None if truth is None else _read_truth(truth, listed)
        given_masks = [mask for f in (true_masks, examples) if f for mask in f.masks.values()]
        read = [*named, truth, *(mask.location for mask in given_masks)]
        outputs = Outputs(read, paths, overwrite=overwrite)
        if store is not None:
            outputs.store(store)
        names = mask_names([image.name for image in listed], paths) if masks or cutouts else []
        return cls(
            named=named,
            listed_rows={(image.path, image.label): row for row, image in enumerate(listed)},
            coco=outputs.file(coco, "coco") if coco else None,
            verdicts=outputs.file(output, "verdicts") if output else None,
            masks=outputs.pictures(masks, MASKS, names) if masks else None,
            cutouts=outputs.pictures(cutouts, CUTOUTS, names) if cutouts else None,
            truth=true_masks,
        )

    def write(
        self, cuts: Sequence[Cut], read_masks: ReadMasks, map_blocks: MapBlocks = _map_here
    ) -> Scores | None:
        """Write it all, and score it if there is truth. ``cuts`` may be in any order."""
        if self.verdicts:
            self.verdicts.write_csv(COLUMNS, map(self._csv_row, cuts))
        if not (self.masks or self.cutouts or self.coco or self.truth):
            return None
        orders = [self._order(row, cut.image) for row, cut in enumerate(cuts)]
        usable = [order for order in orders if not order.image.error]
        with ExitStack() as stack:
            for folder in filter(None, (self.masks, self.cutouts)):
                stack.enter_context(folder.filling())
            receipts = self._carry_out(usable, read_masks, map_blocks)
            for order in orders:
                if order.image.error:
                    _discard(order)
        if self.coco:
            annotations = [receipt.annotation for receipt in receipts]
            self.coco.write(coco_format.document([order.image for order in usable], annotations))
        return _summarise(len(cuts), usable, receipts) if self.truth else None

    def _order(self, row: int, image: Image) -> _Order:
        listed = self.listed_rows[image.path, image.label]
        return _Order(
            row,
            image,
            mask=self.masks[listed] if self.masks else None,
            cutout=self.cutouts[listed] if self.cutouts else None,
            truth=self.truth.mask_of(listed) if self.truth else None,
            annotate=self.coco is not None,
        )

    def _carry_out(
        self, orders: Sequence[_Order], read_masks: ReadMasks, map_blocks: MapBlocks
    ) -> list[_Receipt]:
        title = "Writing PNG files" if self.masks or self.cutouts else "Reading the masks"
        blocks = in_blocks(orders, _PER_BLOCK)
        done = map_blocks(title, functools.partial(_carry_out_block, read_masks), blocks)
        for picture in (p for order in orders[:1] for p in (order.mask, order.cutout) if p):
            if not places.is_taken(picture.location):
                raise Error(
                    f"The workers wrote a {picture.location} of their own: name a folder that "
                    "every machine shares."
                )
        return [receipt for block in done for receipt in block]

    def _csv_row(self, cut: Cut) -> list[Any]:
        cells: list[Any] = [self._as_named(cut.image), cut.image.label]
        if not cut.image.error:
            cells.append(str(bool(cut.contains_object)).lower())
            cells += ["" if np.isnan(x) else round(float(x), 4) for x in (cut.score, cut.quality)]
        if not cut.image.error and cut.box[2] > 0:
            cells += [int(value) for value in cut.box]
        return cells + [""] * (len(COLUMNS) - len(cells))

    def _as_named(self, image: Image) -> str:
        """Its path by way of the folder or file that the user named, or else as its list has it."""
        for above in places.upwards(image.path):
            if above in self._spellings:
                return self._spellings[above] + image.path.removeprefix(above)
        return image.name

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return {files.absolute(given): os.fspath(given).rstrip("/") for given in self.named}


def _read_truth(folder: Location, listed: Sequence[Image]) -> MaskFolder:
    truth = MaskFolder.read(folder, listed)
    unscored = [image.name for row, image in enumerate(listed) if not truth.mask_of(row)]
    if unscored:
        log.warning("%d images have no true mask, such as %s", len(unscored), unscored[0])
    return truth


def _carry_out_block(read_masks: ReadMasks, orders: Sequence[_Order]) -> list[_Receipt]:
    masks = read_masks([order.row for order in orders])
    return [_carry_out(order, mask) for order, mask in zip(orders, masks, strict=True)]


def _carry_out(order: _Order, mask: np.ndarray) -> _Receipt:
    if order.mask:
        order.mask.write(mask * np.uint8(255))
    if order.cutout:
        order.cutout.write(cut_out(order.image.load().rgb, mask))
    measures = _measure(mask, order.truth, order.image) if order.truth else None
    annotation = coco_format.annotation(mask) if order.annotate and mask.any() else None
    return _Receipt(measures, annotation)


def _discard(order: _Order) -> None:
    for picture in filter(None, (order.mask, order.cutout)):
        picture.discard()


def _measure(mask: np.ndarray, truth: TrueMask, image: Image) -> tuple[float, ...]:
    on_object, sure = truth.load()
    check_size(truth.location, on_object, image.name, (image.width, image.height))
    return *agreement(mask, on_object, sure), boundary_iou(mask, on_object, sure)


def _summarise(cuts: int, orders: Sequence[_Order], receipts: Sequence[_Receipt]) -> Scores:
    """Average over each group's images, and then over the groups."""
    groups, overlaps = defaultdict(list), np.full(cuts, np.nan, np.float32)
    for order, receipt in zip(orders, receipts, strict=True):
        if receipt.measures:
            groups[order.image.label].append(receipt.measures)
            overlaps[order.row] = receipt.measures[MEASURES.index("J")]
    if not groups:
        raise Error("Every image that has a true mask was left out: mend those, or add masks.")
    means = {group: np.mean(values, axis=0) for group, values in groups.items()}
    summary = {
        "scored": sum(map(len, groups.values())),
        **_named(np.mean(list(means.values()), axis=0)),
        "by_group": {group: _named(mean) for group, mean in means.items()},
    }
    return Scores(summary, overlaps)


def _named(measures: np.ndarray) -> dict[str, float]:
    return dict(zip(MEASURES, measures.tolist(), strict=True))
