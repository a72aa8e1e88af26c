"""CSV files as spreadsheets save and open them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fgvc_dask.errors import Error
from fgvc_dask.storage import files

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows, below any titles and notes
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_GUARDED_STARTS = tuple(f"'{start}" for start in _FORMULA_STARTS)
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


class Row(NamedTuple):
    number: int  #: as a spreadsheet shows it
    cells: list[str]


class Sheet:
    """A CSV file with a header, whose rows are read as they are needed."""

    def __init__(self, location: str, *tests: Callable[[list[str]], bool]) -> None:
        """The header is the first row whose `column_key`s pass the first test that any row passes.

        Failing all, it is the first of the widest rows.
        """
        self.location, self._data = location, _read(location)
        if self._data.startswith(_WORKBOOK_STARTS):
            raise Error(f'{location} is a workbook or an archive: give a folder or a "CSV UTF-8".')
        tops = [
            (delimiter, row)
            for delimiter in _DELIMITERS
            for row in self._top(delimiter)
            if any(row.cells)
        ]
        if not tops:
            raise Error(f"{location} is empty: list the images in it, below a header row.")
        passing = (top for test in tests for top in tops if test(_keys(top[1].cells)))
        widest = max(tops, key=lambda top: sum(map(bool, top[1].cells)))
        self.delimiter, (self._header_number, self.header) = next(passing, widest)
        self.keys = _keys(self.header)

    def rows(self) -> Iterator[Row]:
        """The rows below the header, each with a cell for every column. Blank ones are left out."""
        width = len(self.header)
        for row in itertools.islice(self._rows(self.delimiter), self._header_number, None):
            cells = row.cells
            if any(cells[width:]):
                remedy = "put quotes around a value that holds the separator"
                raise self.mistake(row, "has more cells than the header", remedy)
            if any(cells) and not self._repeats_header(cells):
                cells += [""] * (width - len(cells))
                yield row

    def mistake(self, row: Row, cause: str, remedy: str) -> Error:
        return Error(f"Row {row.number} of {self.location} {cause}: {remedy}.")

    def _repeats_header(self, cells: list[str]) -> bool:
        """As where several lists were joined end to end."""
        first = cells[0].removeprefix("\ufeff")
        return first.lower() == self.header[0].lower() and _keys(cells) == self.keys

    def _top(self, delimiter: str) -> Iterator[Row]:
        try:
            yield from itertools.islice(self._rows(delimiter), _HEADER_WITHIN)
        except _NotCsv:  # with this delimiter; if it is the right one, `rows` says so
            return

    def _rows(self, delimiter: str) -> Iterator[Row]:
        text = io.TextIOWrapper(io.BytesIO(self._data), "utf-8-sig", newline="")
        number = 0
        try:
            for cells in csv.reader(text, delimiter=delimiter, skipinitialspace=True):
                number += 1
                yield Row(number, [_unguarded(cell.strip()) for cell in cells])
        except UnicodeDecodeError:
            raise _not_utf8(self.location) from None
        except csv.Error:
            where = f"Row {number + 1} of {self.location}"
            raise _NotCsv(f"{where} has a quote that never closes: close or delete it.") from None


class _NotCsv(Error):
    """A cell runs on past any sensible length."""


def column_key(name: str) -> str:
    """What ``File name``, ``file_name`` and ``fileName`` share."""
    return re.sub(r"[\W_]", "", name.lower())


def read_text(location: str) -> str:
    try:
        return _read(location).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _not_utf8(location) from None


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]], line_end: str = "\r\n") -> str:
    """A table in which text that a spreadsheet would run as a formula has an apostrophe first."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    writer.writerow(columns)
    writer.writerows([_guarded(cell) for cell in row] for row in rows)
    return text.getvalue()


def _read(location: str) -> bytes:
    try:
        return files.read(location)
    except FileNotFoundError:
        raise Error(f"{location} does not exist: check the path.") from None


def _not_utf8(location: str) -> Error:
    return Error(f'{location} is not UTF-8 text: save it as UTF-8 ("CSV UTF-8").')


def _keys(cells: list[str]) -> list[str]:
    return [column_key(cell) for cell in cells]


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _unguarded(cell: str) -> str:
    """So that a list of predictions can be mended and trained on."""
    return cell[1:] if cell.startswith(_GUARDED_STARTS) else cell
