"""CSV files as spreadsheets save and open them."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fgvc_dask.errors import Error
from fgvc_dask.storage import files

_HEADER_WITHIN = 50  # rows, below any titles and notes
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Row(NamedTuple):
    number: int  #: as a spreadsheet shows it
    cells: dict[str, str]  #: by the column's name in lower case
    delimiter: str


def read_text(location: str) -> str:
    try:
        return files.read(location).decode("utf-8-sig")
    except FileNotFoundError:
        raise Error(f"{location} does not exist: check the path.") from None
    except UnicodeDecodeError:
        raise Error(f'{location} is not UTF-8 text: save it as UTF-8 ("CSV UTF-8").') from None


def read_rows(location: str, required: Sequence[str]) -> Iterator[Row]:
    """The rows below the header, which is the first row that names the ``required`` columns."""
    text = read_text(location)
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = enumerate(reader, start=1)
        try:
            for _, cells in itertools.islice(rows, _HEADER_WITHIN):
                header = [cell.strip().lower() for cell in cells]
                if set(required) <= set(header):
                    yield from _body(location, header, rows, delimiter)
                    return
        except csv.Error as error:
            raise Error(f"Line {reader.line_num} of {location} is not CSV ({error}).") from None
    raise Error(f"{location} has no header row: add one that names {' and '.join(required)}.")


def _body(
    location: str, header: list[str], rows: Iterator[tuple[int, list[str]]], delimiter: str
) -> Iterator[Row]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise Error(f"{location} has two columns named {twice[0]}: rename one.")
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise Error(
                f"Row {number} of {location} has more cells than the header: put quotes around "
                "a value that holds the separator."
            )
        if any(cells) and [cell.lower() for cell in cells] != header:
            yield Row(number, dict(itertools.zip_longest(header, cells, fillvalue="")), delimiter)


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]], line_end: str = "\r\n") -> str:
    """A table in which text that a spreadsheet would run as a formula has an apostrophe first."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    writer.writerows([columns, *([_as_text(cell) for cell in row] for row in rows)])
    return text.getvalue()


def write_csv(location: files.Location, columns: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Write `to_csv`. Text beyond ASCII gets a byte order mark, or Excel garbles it."""
    text = to_csv(columns, rows)
    files.write(files.absolute(location), text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
