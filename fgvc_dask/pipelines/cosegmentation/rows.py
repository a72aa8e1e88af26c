"""Between the methods' dataclasses of arrays and the columns of a table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from fgvc_dask.storage.tables import Column, Table

Row = dict[str, Any]  #: a value for each column
Record = TypeVar("Record")


def to_columns(columns: Mapping[str, Column], rows: Sequence[Row]) -> dict[str, Any]:
    """What `Table.write` takes. An empty row, such as a left-out image's, gets zeros."""
    made: dict[str, Any] = {}
    for name, column in columns.items():
        blank = np.zeros(([0] if column.ragged else []) + [*column.dims.values()], column.dtype)
        values = [np.asarray(row[name], column.dtype) if row else blank for row in rows]
        made[name] = values if column.ragged else np.array(values)
    return made


def read_rows(table: Table, rows: Sequence[int], *names: str) -> list[Row]:
    """Some rows of a table, with all of its columns or those named."""
    columns = table.take(rows, *names)
    return [{name: values[i] for name, values in columns.items()} for i in range(len(rows))]


def as_record(kind: type[Record], row: Row) -> Record:
    """The dataclass whose fields are the columns of their names."""
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(**{field.name: row[field.name] for field in fields})
