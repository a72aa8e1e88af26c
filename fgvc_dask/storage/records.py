"""The record that says that some of a stage's files are done.

It is written after them, with their CRCs and the key of what they were made from. So a record
whose files a power cut has lost does not count, and nothing need be synced until a run finishes.
"""

import json
import re
import struct
from typing import Any

from fgvc_dask.storage import files

RECORDS = "records"
#: Where a new result grows while the store still holds a finished one. It is laid out like a store.
PENDING = ".pending"
Record = dict[str, Any]  #: ``key``, ``files`` with their CRCs, and any facts of the stage
_INSIDE = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


def stays_inside(path: str) -> bool:
    """Whether a path from a store, which may be anyone's, leads to a place within it."""
    return _INSIDE.fullmatch(path) is not None


def records_folder(place: str, stage: str) -> str:
    """``place`` is a store, or its pending folder."""
    return f"{place}/{RECORDS}/{stage.replace('/', '.')}"


def record_location(place: str, stage: str, number: int) -> str:
    return f"{records_folder(place, stage)}/c.{number}"


def read_record(place: str, stage: str, number: int) -> Record | None:
    """None if it is missing or damaged."""
    try:
        record = json.loads(files.read(record_location(place, stage, number))[8:])
        return record if "key" in record and all(map(stays_inside, record["files"])) else None
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def write_record(place: str, stage: str, number: int, record: Record) -> None:
    text = json.dumps(record).encode()
    # Zarr's vlen-utf8 chunk of one string: the count, the length, the bytes.
    chunk = struct.pack("<II", 1, len(text)) + text
    files.write(record_location(place, stage, number), chunk, sync=False)


def block_keys(header: Record) -> dict[int, str | None]:
    """The blocks that a stage's record 0 lists. Format 1 gave their range, without their keys."""
    blocks = header.get("blocks", {})
    if isinstance(blocks, list):
        return dict.fromkeys(range(*blocks))
    return {int(block): key for block, key in blocks.items()}
