"""Lists of images in CSV files: ``path`` and ``label``, and perhaps ``split`` and a box."""

import dataclasses
import functools
import math
import posixpath
import re
import unicodedata
from collections.abc import Callable

from fgvc_dask.errors import Error
from fgvc_dask.storage import files
from fgvc_dask.storage.files import Entry
from fgvc_dask.storage.images import NO_BOX, Image, printable
from fgvc_dask.storage.spreadsheets import Row, read_rows

SPLITS = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "val": "validation", "valid": "validation", "validation": "validation",
}  # fmt: skip
_BOX = ("x", "y", "width", "height")
Finder = Callable[[str], Entry | None]


def read_labelled(location: str, boxes: bool) -> list[Image]:
    """The list's images, once each. A missing file is one that is left out."""
    find, first_seen = file_finder(), dict[tuple, tuple[int, Image]]()
    for row in read_rows(location, ["path", "label"]):
        label, split = row.cells["label"], row.cells.get("split", "").lower()
        if not label:
            raise _mistake(location, row, "has no label", "fill it in or delete the row")
        if split and split not in SPLITS:
            raise _mistake(location, row, f"has the split {split!r}", "use train, val or test")
        image = dataclasses.replace(
            _image(location, row, boxes, find), label=class_name(label), split=SPLITS.get(split, "")
        )
        # With boxes, one photograph can show several things, each with a label of its own.
        number, earlier = first_seen.setdefault((image.path, image.box), (row.number, image))
        for fact in ("label", "split"):
            if getattr(image, fact) != getattr(earlier, fact):
                raise Error(
                    f"Rows {number} and {row.number} of {location} give {image.name} two "
                    f"{fact}s, {getattr(earlier, fact)!r} and {getattr(image, fact)!r}: keep one."
                )
    unsplit = [number for number, image in first_seen.values() if not image.split]
    if 0 < len(unsplit) < len(first_seen):
        raise Error(f"Row {unsplit[0]} of {location} has no split, and others do: fill it in.")
    return [image for _, image in first_seen.values()]


def read_unlabelled(location: str, boxes: bool) -> list[Image]:
    """An image for each of the list's rows."""
    find = file_finder()
    return [_image(location, row, boxes, find) for row in read_rows(location, ["path"])]


def class_name(text: str) -> str:
    """One spelling for a name, however its accents and spaces were typed or pasted."""
    return unicodedata.normalize("NFC", printable(text)).replace("\N{NO-BREAK SPACE}", " ")


def file_finder() -> Finder:
    """A look-up of files that lists each folder once. It forgives letter case and the form of
    accents, as the systems that lists are typed on do, where only one file fits."""

    def loose(name: str) -> str:
        return class_name(name).casefold()

    @functools.cache
    def listing(folder: str) -> tuple[dict[str, Entry], dict[str, Entry | None]]:
        found = files.entry(folder) or find(folder)
        exact = {e.name: e for e in files.entries(found.location)} if found else {}
        similar: dict[str, Entry | None] = {}
        for name, entry in exact.items():
            similar[loose(name)] = None if loose(name) in similar else entry
        return exact, similar

    def find(location: str) -> Entry | None:
        folder, _, name = location.rpartition("/")
        exact, similar = listing(folder) if folder else ({}, {})
        return exact.get(name) or files.entry(location) or similar.get(loose(name))

    return find


def _image(location: str, row: Row, boxes: bool, find: Finder) -> Image:
    name = row.cells["path"].replace("\\", "/")
    if not name:
        raise _mistake(location, row, "has no path", "fill it in or delete the row")
    path = name if files.is_url(name) else posixpath.join(posixpath.dirname(location), name)
    path, box = files.absolute(path), _box(location, row) if boxes else NO_BOX
    file = find(path)
    if file is None or file.is_folder:
        return Image(path, name, box=box, error=f"no such file (row {row.number})")
    return Image.listed(file, name, box=box)


def _box(location: str, row: Row) -> tuple[float, ...]:
    # Where semicolons part the cells, a point is as likely to mark thousands as a comma is.
    doubtful = r"[1-9]\d?[.,]\d{3}" if row.delimiter == ";" else r"[1-9]\d?,\d{3}"
    for cell in (row.cells.get(name, "") for name in _BOX):
        if re.fullmatch(doubtful, cell):
            cause = f"has {cell}, which may be thousands or a fraction"
            raise _mistake(location, row, cause, "give whole pixels with no separator")
    try:
        box = tuple(float(row.cells[name].replace(",", ".")) for name in _BOX)
    except (KeyError, ValueError):
        box = NO_BOX
    if not (math.isfinite(sum(box)) and min(box[2:]) >= 1):
        raise _mistake(location, row, "has no usable box", "give x, y, width and height in pixels")
    return box


def _mistake(location: str, row: Row, cause: str, remedy: str) -> Error:
    return Error(f"Row {row.number} of {location} {cause}: {remedy}.")
