"""What can be told of a catalogue once its images' sizes are known, and before any other work."""

import dataclasses
import logging
from collections import Counter

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.storage.catalogue import Catalogue

LEAST_SIDE = 16  #: pixels, below which an image among larger ones is a speck
_MOSTLY_INSIDE = 0.8  # a box that was drawn carelessly keeps more than this share of its area
_LEAST_INSIDE = 0.5
_CLASSES_NAMED = 5
_SPLIT_WORDS = {"train": "to train on", "validation": "to validate on", "test": "to test on"}
log = logging.getLogger(__name__)


def check_images(catalogue: Catalogue) -> Catalogue:
    """The catalogue, with specks and images whose boxes miss them left out, each with its reason.

    Boxes that seem to be drawn at another scale are refused.
    """
    checked = dataclasses.replace(catalogue, error=catalogue.error.copy())
    _leave_out_specks(checked)
    boxed = np.flatnonzero(checked.usable & (checked.width > 0) & ~np.isnan(checked.box[:, 0]))
    if boxed.size:
        _check_boxes(checked, boxed)
    return checked


def describe_dataset(catalogue: Catalogue) -> str:
    """Its images, splits and classes, in two lines that are safe to print in a terminal."""
    usable = catalogue.usable
    splits = {split: (usable & (catalogue.split == split)).sum() for split in _SPLIT_WORDS}
    counts = [f"{count:,} {_SPLIT_WORDS[split]}" for split, count in splits.items() if count]
    images = f"Found {usable.sum():,} images: {', '.join(counts) or 'no split is given'}"
    if not usable.all():
        images += f"; {(~usable).sum():,} left out"
    if groups := set(catalogue.group[usable]) - {""}:
        images += f"; {len(groups):,} groups"
    return f"{images}\n{_describe_classes(Counter(iter(catalogue.label[usable])))}"


def _describe_classes(sizes: Counter[str]) -> str:
    names = ", ".join(repr(name) for name in sorted(sizes)[:_CLASSES_NAMED])
    more = f" and {len(sizes) - _CLASSES_NAMED:,} more" if len(sizes) > _CLASSES_NAMED else ""
    least, most = min(sizes.values(), default=0), max(sizes.values(), default=0)
    each = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    return f"Found {len(sizes):,} classes of {each} images: {names}{more}"


def _leave_out_specks(catalogue: Catalogue) -> None:
    """Such as icons and spacers. Where most images are as small, they are the data."""
    sides = np.minimum(catalogue.width, catalogue.height)
    probed = catalogue.usable & (sides > 0)
    specks = np.flatnonzero(probed & (sides < LEAST_SIDE))
    if 2 * len(specks) > probed.sum():
        log.warning("%d images are under %d pixels wide or high", len(specks), LEAST_SIDE)
        return
    for row in specks.tolist():
        catalogue.error[row] = f"it is only {_size(catalogue, row)} pixels"


def _check_boxes(catalogue: Catalogue, rows: np.ndarray) -> None:
    corners, extents = catalogue.box[rows, :2], catalogue.box[rows, 2:]
    sizes = np.column_stack([catalogue.width[rows], catalogue.height[rows]])
    ends = corners + extents
    visible = (np.minimum(ends, sizes) - np.maximum(corners, 0)).clip(min=0)
    inside = visible.prod(axis=1) / extents.prod(axis=1).clip(min=1e-9)

    overrun = rows[inside < _MOSTLY_INSIDE]
    if len(overrun) >= max(len(rows) / 3, 3):
        raise Error(
            f"{len(overrun):,} of {len(rows):,} boxes run far past their image's edge, such as "
            f"{_example(catalogue, overrun[0])}: give x, y, width and height at the images' scale."
        )
    for row, share in zip(overrun, inside[inside < _MOSTLY_INSIDE], strict=True):
        if share < _LEAST_INSIDE:
            catalogue.error[row] = f"its box lies {'mostly ' if share else ''}outside the image"
    if (clipped := overrun[catalogue.error[overrun] == ""]).size:
        example = _example(catalogue, clipped[0])
        log.warning("%d boxes are cut off at their image's edge, such as %s", clipped.size, example)
    if len(rows) >= 10 and (ends <= 0.55 * sizes).all():
        log.warning(
            "All %d boxes lie in their image's top left corner, as if drawn on smaller copies, "
            "such as %s",
            len(rows),
            _example(catalogue, rows[0]),
        )


def _example(catalogue: Catalogue, row: int) -> str:
    box = ", ".join(f"{side:g}" for side in catalogue.box[row])
    return f"{box} in {catalogue.name[row]}, which is {_size(catalogue, row)}"


def _size(catalogue: Catalogue, row: int) -> str:
    return f"{catalogue.width[row]} × {catalogue.height[row]}"
