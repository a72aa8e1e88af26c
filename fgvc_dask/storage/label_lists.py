"""Lists of images in CSV files: a path on each row, and perhaps a label, split, group and box."""

import itertools
import logging
import posixpath
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, pictures
from fgvc_dask.storage.catalogue import Catalogue, text_keys
from fgvc_dask.storage.classes import class_key, class_name
from fgvc_dask.storage.finder import finder_for
from fgvc_dask.storage.images import NO_BOX, Image, printable
from fgvc_dask.storage.layouts import split_named
from fgvc_dask.storage.list_columns import (
    GROUP,
    LABEL,
    PATH,
    BoxColumns,
    Role,
    SplitColumns,
    column,
    open_sheet,
    optional_column,
)
from fgvc_dask.storage.spreadsheets import Row

SUFFIXES = (".csv", ".tsv", ".txt")
_SAMPLED_ROWS = 200
log = logging.getLogger(__name__)


def read_labelled(location: str, boxes: bool) -> Catalogue:
    """The list's images, once each. A missing file is one that is left out."""
    listing = _ImageList(location, boxes, PATH, LABEL)
    label, group = column(listing.sheet, LABEL), optional_column(listing.sheet, GROUP)
    splits = SplitColumns(listing.sheet, listing.first_rows, taken=(listing.path, label))
    catalogue, numbers = listing.once_each(
        listing.image(
            row,
            label=listing.name(row, label, "label"),
            split=splits.split(row),
            group="" if group is None else class_name(row.cells[group]),
        )
        for row in listing.rows()
    )
    unsplit = catalogue.split == ""
    if unsplit.any() and not unsplit.all():
        number = numbers[unsplit.argmax()]
        raise Error(f"Row {number} of {location} has no split, and others do: fill it in.")
    return catalogue


def read_grouped(location: str) -> Catalogue:
    """The list's images, labelled with their groups: one in all, if it has no column for them."""
    listing = _ImageList(location, False, PATH)
    group = optional_column(listing.sheet, GROUP)
    if group is None:
        group = optional_column(listing.sheet, LABEL)
    stem = class_name(posixpath.splitext(posixpath.basename(location))[0])
    catalogue, _ = listing.once_each(
        listing.image(row, label=stem if group is None else listing.name(row, group, "group"))
        for row in listing.rows()
    )
    return catalogue


def read_unlabelled(location: str, boxes: bool) -> Iterator[Image]:
    """An image for each of the list's rows."""
    listing = _ImageList(location, boxes, PATH)
    return map(listing.image, listing.rows())


class _ImageList:
    def __init__(self, location: str, boxes: bool, *required: Role) -> None:
        self.sheet = open_sheet(location, *required)
        self.path, *_ = (column(self.sheet, role) for role in required)
        self._boxes = BoxColumns(self.sheet) if boxes else None
        self.first_rows = list(itertools.islice(self.sheet.rows(), _SAMPLED_ROWS))
        if not self.first_rows:
            raise Error(f"{location} has a header and no rows: list the images below it.")
        names = [_path_in(row.cells[self.path]) for row in self.first_rows]
        self._finder = finder_for(location, list(filter(None, names)))
        self._numbers = array("q")

    def rows(self) -> Iterator[Row]:
        for row in self.sheet.rows():
            for cell in row.cells:
                if ("\n" in cell or "\r" in cell) and self._holds_rows(cell):
                    cause = "has a quote that does not close, and so takes in the rows below"
                    raise self.sheet.mistake(row, cause, "close or delete it")
            self._numbers.append(row.number)
            yield row

    def name(self, row: Row, place: int, what: str) -> str:
        text = row.cells[place]
        if not text:
            raise self.sheet.mistake(row, f"has no {what}", "fill it in or delete the row")
        return class_name(text)

    def image(self, row: Row, **known: Any) -> Image:
        name = _path_in(row.cells[self.path])
        if not name:
            raise self.sheet.mistake(row, "has no path", "fill it in or delete the row")
        box = self._boxes.box(row) if self._boxes else NO_BOX
        found = self._finder.find(name)
        if len(found) > 1:
            found = self._likeliest(found, **known)
        if len(found) > 1:
            cause = f"may mean {found[0].location} or {found[1].location}"
            raise self.sheet.mistake(row, cause, "give the whole path")
        if found:
            return Image.listed(found[0], name, box=box, **known)
        path = printable(files.join(self._finder.folder, name))
        return Image(path, name, box=box, error=f"no such file (row {row.number})", **known)

    def once_each(self, images: Iterator[Image]) -> tuple[Catalogue, np.ndarray]:
        """Without rows that repeat others, and with each image's row number.

        With boxes, one photograph can show several things, each with a label of its own.
        """
        catalogue = Catalogue.of(images)
        numbers = np.frombuffer(self._numbers, np.int64)
        if not (catalogue.stamp != "").any():
            raise Error(
                f"None of the files in {self.sheet.location} exists, such as {catalogue.path[0]} "
                f"in the column {self.sheet.header[self.path]}: give paths from the list's folder."
            )
        keys = text_keys(catalogue.path, map(bytes, catalogue.box))
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) == len(keys):
            return catalogue, numbers
        repeats = np.flatnonzero(firsts[kinds] != np.arange(len(keys)))
        for repeat in repeats.tolist():
            self._check_agree(catalogue, firsts[kinds[repeat]], repeat)
        log.warning(
            "%d rows of %s repeat earlier ones, such as row %d, so they count once",
            len(repeats),
            self.sheet.location,
            numbers[repeats[0]],
        )
        firsts.sort()
        catalogue.reorder(firsts)
        return catalogue, numbers[firsts]

    def _check_agree(self, catalogue: Catalogue, first: int, second: int) -> None:
        for fact in ("label", "split", "group"):
            one, other = getattr(catalogue, fact)[[first, second]]
            if one != other and (fact != "label" or class_key(one) != class_key(other)):
                raise Error(
                    f"Rows {self._numbers[first]} and {self._numbers[second]} of "
                    f"{self.sheet.location} give {catalogue.name[second]} two {fact}s, {one!r} "
                    f"and {other!r}: keep one."
                )

    def _holds_rows(self, cell: str) -> bool:
        """Whether a later line of a cell names an image where a row would."""
        for line in cell.splitlines()[1:]:
            cells = line.split(self.sheet.delimiter)
            name = _path_in(cells[self.path].strip(' "')) if self.path < len(cells) else ""
            is_like_row = len(cells) > 1 and name.lower().endswith(pictures.SUFFIXES)
            if is_like_row or (name and not files.is_url(name) and self._finder.find(name)):
                return True
        return False

    def _likeliest(
        self, found: list[files.Entry], label: str = "", split: str = "", **_: str
    ) -> list[files.Entry]:
        """Of files with one name, those in folders that are named for the row's split and label."""

        def folders(file: files.Entry) -> list[str]:
            return file.location.removeprefix(self._finder.folder).split("/")[:-1]

        if split:
            found = [file for file in found if split in map(split_named, folders(file))] or found
        key = class_key(label)
        return [file for file in found if label and key in map(class_key, folders(file))] or found


def _path_in(cell: str) -> str:
    return cell.replace("\\", "/")
