"""Zarr arrays to and from the files that encode them, in memory.

The store writes and reads these files itself, so that it can record and check each one's CRC. Our
arrays are cut along their first axis only, so a chunk is its rows, put through numcodecs. Only
metadata and shards are left to zarr, whose import takes longer than a prediction does.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fgvc_dask.models.saved import Arrays, Named

METADATA = "zarr.json"
TEXT = np.dtypes.StringDType()
Files = dict[str, bytes]  #: by path, from an array's or a group's folder


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(group, indent=1).encode()


def array_metadata(
    dims: Sequence[str],
    shape: Sequence[int],
    dtype: Any,
    chunks: Sequence[int],
    *,
    shards: Sequence[int] | None = None,
    compress: bool = True,
    blank: Any = None,
) -> bytes:
    """``blank`` is what rows that were never written hold; by default NaN, or else zero."""
    import zarr
    from zarr.codecs import ZstdCodec

    held: dict[str, Any] = {}
    dtype = np.dtype(dtype)
    zarr.create_array(
        zarr.storage.MemoryStore(held),
        shape=tuple(shape),
        dtype=str if dtype.kind in "TU" else dtype,
        chunks=tuple(max(n, 1) for n in chunks),
        shards=tuple(shards) if shards else None,
        compressors=ZstdCodec(level=1) if compress else None,
        fill_value=np.nan if blank is None and dtype.kind == "f" else blank,
        dimension_names=tuple(dims),
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    return held[METADATA].to_bytes()


def encode_group(arrays: Named, notes: Mapping[str, Any]) -> Files:
    """A group of arrays of one chunk each, with ``notes`` as its attributes."""
    made = {METADATA: group_metadata(notes)}
    for name, (dims, array) in arrays.items():
        compress = array.dtype.kind in "biu"
        metadata = array_metadata(dims, array.shape, array.dtype, array.shape, compress=compress)
        made |= under(name, {METADATA: metadata, **encode(metadata, 0, array)})
    return made


def decode_group(found: Files) -> Arrays:
    return {name: decode(within(name, found)) for name in array_names(found)}


def encode(metadata: bytes, start: int, rows: np.ndarray) -> Files:
    """The file of the one chunk or shard that holds ``rows``, which starts at row ``start``."""
    layout = _Layout(metadata)
    if not layout.is_sharded:
        return {layout.chunk_name(start): layout.pack(rows)} if rows.size else {}
    held = {METADATA: metadata}
    array, buffers = _through_zarr(held, "r+")
    # An empty chunk is written too, or an older file of its name would show through.
    array.with_config({"write_empty_chunks": True})[start : start + len(rows)] = rows
    return {name: data.to_bytes() for name, data in buffers.items() if name != METADATA}


def decode(found: Mapping[str, bytes], rows: slice = slice(None)) -> np.ndarray:
    """Rows of one chunk or shard of the array whose files are among those ``found``."""
    layout = _Layout(found[METADATA])
    if layout.is_sharded:
        return np.asarray(_through_zarr(found, "r")[0][rows])
    start, stop, _ = rows.indices(layout.shape[0])
    if not math.prod(layout.shape):
        return np.empty(layout.shape, layout.dtype)
    return layout.unpack(found[layout.chunk_name(start)])[: stop - start]


def open_group(found: Files) -> Any:
    """The hierarchy that these files encode, read-only."""
    import zarr

    return zarr.open_group(zarr.storage.MemoryStore(_buffers(found), read_only=True), mode="r")


def under(folder: str, made: Files) -> Files:
    """Files by their path from the parent of their folder."""
    return {f"{folder}/{path}": data for path, data in made.items()}


def within(folder: str, found: Files) -> Files:
    """One array's files, out of its group's."""
    prefix = f"{folder}/"
    return {p.removeprefix(prefix): data for p, data in found.items() if p.startswith(prefix)}


def array_names(paths: Mapping[str, Any]) -> list[str]:
    return [path.split("/")[0] for path in paths if path.endswith(f"/{METADATA}")]


def parent_groups(name: str) -> list[str]:
    """For ``a/b/c``, ``a`` and ``a/b``."""
    folders = name.split("/")
    return ["/".join(folders[:depth]) for depth in range(1, len(folders))]


class _Layout:
    """How an array's chunks are encoded."""

    def __init__(self, metadata: bytes) -> None:
        facts = json.loads(metadata)
        codecs = [codec["name"] for codec in facts["codecs"]]
        self.shape = facts["shape"]
        self.chunk = facts["chunk_grid"]["configuration"]["chunk_shape"]
        self.is_text = facts["data_type"] == "string"
        self.dtype = TEXT if self.is_text else np.dtype(facts["data_type"]).newbyteorder("<")
        self.is_sharded = "sharding_indexed" in codecs
        self.is_compressed = "zstd" in codecs

    def chunk_name(self, start: int) -> str:
        return f"c.{start // self.chunk[0]}" + ".0" * (len(self.chunk) - 1)

    def pack(self, rows: np.ndarray) -> bytes:
        import numcodecs

        whole = np.asarray(rows, self.dtype)
        if len(rows) < self.chunk[0]:
            whole = np.zeros(self.chunk, self.dtype)
            whole[: len(rows)] = rows
        data = (
            numcodecs.VLenUTF8().encode(whole.astype(object)) if self.is_text else whole.tobytes()
        )
        return bytes(numcodecs.Zstd(1).encode(data) if self.is_compressed else data)

    def unpack(self, data: bytes) -> np.ndarray:
        import numcodecs

        if self.is_compressed:
            data = numcodecs.Zstd().decode(data)
        if self.is_text:
            return numcodecs.VLenUTF8().decode(data).astype(TEXT).reshape(self.chunk)
        return np.frombuffer(bytearray(data), self.dtype).reshape(self.chunk)


def _through_zarr(found: Mapping[str, bytes], mode: Any) -> tuple[Any, dict]:
    """An array over these files, and the dictionary that holds them."""
    import zarr

    buffers = _buffers(found)
    store = zarr.storage.MemoryStore(buffers, read_only=mode == "r")
    return zarr.open_array(store, mode=mode, zarr_format=3), buffers


def _buffers(found: Mapping[str, bytes]) -> dict:
    from zarr.core.buffer.cpu import Buffer

    return {name: Buffer.from_bytes(data) for name, data in found.items()}
