"""Which column of a list of images holds what, by the names that people give them."""

import logging
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from fgvc_dask.errors import Error
from fgvc_dask.storage import pictures
from fgvc_dask.storage.images import NO_BOX
from fgvc_dask.storage.layouts import SPLITS
from fgvc_dask.storage.spreadsheets import Row, Sheet, column_key

log = logging.getLogger(__name__)


class Role(NamedTuple):
    """A column's meaning, and its other names, from the surest to the least sure."""

    name: str
    others: tuple[str, ...] = ()  #: each holds names that are equally sure

    def places(self, keys: Sequence[str]) -> list[int]:
        """The columns with the surest names."""
        for names in (self.name, *self.others):
            if found := [place for place, key in enumerate(keys) if key in names.split()]:
                return found
        return []


PATH = Role(
    "path",
    (
        "filepath filepaths fullpath imagepath imgpath paths relativepath",
        "filename filenames fname file imagefile imagefilename imagename imgname",
        "image images img photo picture",
        "fileid imageid imgid photoid",
        "id name",
    ),
)
LABEL = Role(
    "label",
    (
        "labels labelname classname categoryname",
        "breed category class classes species target",
        "categoryid classid labelid speciesid",
    ),
)
GROUP = Role("group", ("groupid groupname groups",))
_SPLIT = Role("split", ("dataset datasplit partition phase set splits stage subset usage",))
_FLAGS = {
    "istrain": "train", "istraining": "train", "istrainingimage": "train", "istest": "test",
    "isval": "validation", "isvalid": "validation", "isvalidation": "validation",
}  # fmt: skip
_YES = ("1", "1.0", "true", "t", "yes", "y", "x", "wahr", "vrai")
_NO = ("0", "0.0", "false", "f", "no", "n", "", "falsch", "faux")
_SIZES = [("x", "y", "width", "height"), ("x", "y", "w", "h")]
_CORNERS = [("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2")]


def open_sheet(location: str, *required: Role) -> Sheet:
    """A list whose header has these roles, under their own names if any row has those."""
    return Sheet(
        location,
        lambda keys: all(role.name in keys for role in required),
        lambda keys: all(role.places(keys) for role in required),
        lambda keys: len(keys) > 1 and any(role.places(keys) for role in required),
    )


def optional_column(sheet: Sheet, role: Role) -> int | None:
    places = role.places(sheet.keys)
    if len(places) > 1:
        first, second = (sheet.header[place] for place in places[:2])
        if column_key(first) == column_key(second):
            raise Error(f"{sheet.location} has two columns named {first}: rename one.")
        raise Error(
            f"Either {first} or {second} in {sheet.location} may be the {role.name}: rename "
            f"that column {role.name}."
        )
    return places[0] if places else None


def column(sheet: Sheet, role: Role) -> int:
    place = optional_column(sheet, role)
    if place is not None:
        return place
    if any(cell.lower().endswith(pictures.SUFFIXES) for cell in sheet.header):
        raise Error(f"{sheet.location} has no header row: add one, such as path,label.")
    raise Error(
        f"{sheet.location} has no {role.name} column, only {_listed(sheet)}: name one {role.name}."
    )


class SplitColumns:
    """A column of splits' names, or columns such as ``is_valid`` that mark a split's rows."""

    def __init__(self, sheet: Sheet, first_rows: Sequence[Row], taken: Sequence[int]) -> None:
        self._sheet = sheet
        hold_splits = [
            place
            for place in range(len(sheet.keys))
            if place not in taken and _holds_splits(first_rows, place)
        ]
        keys = [
            key if key == _SPLIT.name or place in hold_splits else ""
            for place, key in enumerate(sheet.keys)
        ]
        if _SPLIT.name in keys:
            self._named = optional_column(sheet, _SPLIT)
        else:
            self._named = next(iter(_SPLIT.places(keys)), None)
        flags = {place: _FLAGS[key] for place, key in enumerate(sheet.keys) if key in _FLAGS}
        self._flags = flags if self._named is None else {}
        if self._named is None and not flags:
            self._warn_of_unused(hold_splits)

    def split(self, row: Row) -> str:
        if self._named is not None:
            name = row.cells[self._named].lower()
            if name and name not in SPLITS:
                raise self._sheet.mistake(row, f"has the split {name!r}", "use train, val or test")
            return SPLITS.get(name, "")
        if not self._flags:
            return ""
        marked = {split for place, split in self._flags.items() if self._is_marked(row, place)}
        unmarked = [split for split in ("train", "test") if split not in self._flags.values()]
        if len(marked) > 1 or not (marked or unmarked):
            raise self._sheet.mistake(row, "is not marked for just one split", "mark one")
        return marked.pop() if marked else unmarked[0]

    def _is_marked(self, row: Row, place: int) -> bool:
        mark = row.cells[place].lower()
        if mark not in _YES + _NO:
            cause = f"has {row.cells[place]!r} for {self._sheet.header[place]}"
            raise self._sheet.mistake(row, cause, "use true or false")
        return mark in _YES

    def _warn_of_unused(self, hold_splits: list[int]) -> None:
        sheet, names = self._sheet, {*SPLITS, "fold", "kfold", "set", "subset", "partition"}
        for place, key in enumerate(sheet.keys):
            if place in hold_splits or key in names:
                log.warning(
                    "The column %s of %s is not used: to split by it, name it split and fill it "
                    "with train, val and test",
                    sheet.header[place],
                    sheet.location,
                )


class BoxColumns:
    """A box's corner and size, or else its two corners."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        names = next((four for four in _SIZES + _CORNERS if set(four) <= set(sheet.keys)), None)
        if names is None:
            raise Error(
                f"{sheet.location} has no boxes, only {_listed(sheet)}: add x, y, width and "
                "height in pixels or, to apply a model to cropped images, pass --cropped."
            )
        self._places = [column(sheet, Role(name)) for name in names]
        self._has_corners = names in _CORNERS
        # Where semicolons part the cells, a point is as likely to mark thousands as a comma is.
        separator = "[.,]" if sheet.delimiter == ";" else ","
        self._doubtful = re.compile(rf"[1-9]\d?{separator}\d{{3}}")

    def box(self, row: Row) -> tuple[float, ...]:
        cells = [row.cells[place] for place in self._places]
        for cell in filter(self._doubtful.fullmatch, cells):
            cause = f"has {cell}, which may be thousands or a fraction"
            raise self._sheet.mistake(row, cause, "give whole pixels with no separator")
        try:
            x, y, width, height = (float(cell.replace(",", ".")) for cell in cells)
        except ValueError:
            x, y, width, height = NO_BOX
        if self._has_corners:
            width, height = width - x, height - y
        if not (math.isfinite(x + y + width + height) and min(width, height) >= 1):
            cause = f"has no usable box ({', '.join(map(repr, cells))})"
            raise self._sheet.mistake(row, cause, "give four numbers of pixels")
        return x, y, width, height


def _holds_splits(rows: Sequence[Row], place: int) -> bool:
    values = [row.cells[place].lower() for row in rows]
    return 2 * sum(value in SPLITS for value in values) > len(values)


def _listed(sheet: Sheet) -> str:
    names = [repr(name[:40]) for name in sheet.header if name]
    return ", ".join(names[:20]) + (" and more" if names[20:] else "")
