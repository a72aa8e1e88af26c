"""Zarr arrays to and from the files that encode them, in memory.

The store writes and reads these files itself, so that it can record and check each one's CRC.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

METADATA = "zarr.json"
GROUP = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'
Files = dict[str, bytes]  #: by path, from the array's folder


def declare(
    dims: Sequence[str],
    shape: Sequence[int],
    dtype: Any,
    chunks: Sequence[int],
    *,
    shards: Sequence[int] | None = None,
    compress: bool = True,
) -> bytes:
    """An array's metadata file."""
    held: dict[str, Any] = {}
    dtype = np.dtype(dtype)
    zarr.create_array(
        MemoryStore(held),
        shape=tuple(shape),
        dtype=str if dtype.kind in "TU" else dtype,
        chunks=tuple(max(n, 1) for n in chunks),
        shards=tuple(shards) if shards else None,
        compressors=ZstdCodec(level=1) if compress else None,
        fill_value=np.nan if dtype.kind == "f" else None,
        dimension_names=tuple(dims),
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    return held[METADATA].to_bytes()


def encode(metadata: bytes, start: int, rows: np.ndarray) -> Files:
    """The chunk files of an array that holds ``rows`` from row ``start``, and nothing else."""
    held = {METADATA: Buffer.from_bytes(metadata)}
    # An empty chunk is written too, or an older file of its name would show through.
    array = _open(held, mode="r+").with_config({"write_empty_chunks": True})
    array[start : start + len(rows)] = rows
    return {name: data.to_bytes() for name, data in held.items() if name != METADATA}


def decode(files: Mapping[str, bytes], rows: slice = slice(None)) -> np.ndarray:
    """Rows of the array whose metadata and chunks are among ``files``."""
    held = {name: Buffer.from_bytes(data) for name, data in files.items()}
    return np.asarray(_open(held, mode="r")[rows])


def under(folder: str, made: Files) -> Files:
    """An array's files, by path from its group."""
    return {f"{folder}/{path}": data for path, data in made.items()}


def within(folder: str, found: Files) -> Files:
    """One array's files, out of its group's."""
    prefix = f"{folder}/"
    return {p.removeprefix(prefix): data for p, data in found.items() if p.startswith(prefix)}


def array_names(found: Files) -> list[str]:
    return [path.split("/")[0] for path in found if path.endswith(f"/{METADATA}")]


def _open(held: dict, mode: Any) -> Any:
    return zarr.open_array(MemoryStore(held, read_only=mode == "r"), mode=mode, zarr_format=3)
