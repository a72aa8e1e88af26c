"""Between the methods' dataclasses of arrays and the columns of a table."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

from fgvc_dask.storage.tables import Table

Row = dict[str, Any]  #: a value for each column
Record = TypeVar("Record")


def read_rows(table: Table, rows: Sequence[int], *names: str) -> list[Row]:
    return table.rows(rows, *names)


def as_record(kind: type[Record], row: Row) -> Record:
    """The dataclass whose fields are the columns of their names."""
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(**{field.name: row[field.name] for field in fields})
