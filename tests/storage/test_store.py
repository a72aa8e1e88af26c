import json
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest
import zarr

import fgvc_dask as fd
from fgvc_dask.storage import files, records, zarr_files
from fgvc_dask.storage.lease import hold_lease
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.tables import Column, Layout, Table

READER = """
import sys
import dask.array, xarray, zarr

store = sys.argv[1]
root = zarr.open_group(store, mode="r")
assert root.attrs["format_version"] == 2 and root.attrs["finished"]
for path, node in root.members(max_depth=None):
    if isinstance(node, zarr.Group):
        xarray.open_zarr(store, group=path, consolidated=False).load()
    else:
        assert dask.array.from_zarr(store, component=path).compute().shape == node.shape
print(root["images/name"][0], *(name for name in sys.modules if "fgvc" in name))
"""


@pytest.mark.parametrize("fixture", ["trained", "segmented"])
def test_every_array_opens_without_this_package(request, fixture):
    store = request.getfixturevalue(fixture)
    done = subprocess.run([sys.executable, "-c", READER, store], capture_output=True, text=True)
    assert done.stdout.split() == [fd.open(store).images[0].name], done.stderr


@pytest.mark.parametrize("seed", range(6))
def test_ragged_columns_of_any_widths_come_back_through_us_and_through_zarr(tmp_path, seed):
    rng = np.random.default_rng(seed)
    count, size, most = rng.integers(1, [20, 6, 1500]).tolist()
    widths = {"wide": int(rng.integers(100, 400)), "narrow": 2}
    columns = {name: Column(np.uint8, {name: w}, "entry", most) for name, w in widths.items()}
    lengths = rng.integers(most + 1, size=count)
    rows = {
        name: [rng.integers(256, size=(n, width), dtype=np.uint8) for n in lengths]
        for name, width in widths.items()
    }
    store, blocks = Store.open_or_create(tmp_path).location, range(-(-count // size))
    with hold_lease(store) as lease:
        table = Table(store, "table", "key", lease)
        table.declare(Layout(columns, count, size, dict.fromkeys(blocks)))
        for b in blocks:
            table.write(b, {name: rows[name][b * size :][:size] for name in rows})
    group, taken = zarr.open_group(store, path="table", mode="r"), table.take(range(count), *rows)
    for row, (start, stop) in enumerate(group["entry_offsets"][:]):
        for name in rows:
            np.testing.assert_array_equal(taken[name][row], rows[name][row])
            np.testing.assert_array_equal(group[name][start:stop], rows[name][row])


@pytest.mark.parametrize("other", ["notes.txt", "zarr.json", "inner/photo.jpg"])
def test_a_path_that_holds_something_else_is_left_alone(data, tmp_path, other):
    files.write(f"{tmp_path}/{other}", b"{}")
    with pytest.raises(fd.Error, match="not a store"):
        fd.coseg(data / "scenes", tmp_path, overwrite=True)
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [b"{}"]


def test_a_second_run_cannot_write_and_neither_can_one_that_has_ended(data, tmp_path):
    store = Store.open_or_create(tmp_path).location
    with hold_lease(store) as lease, pytest.raises(fd.Error, match="Another run is writing"):
        fd.coseg(data / "scenes", store)
    with pytest.raises(fd.Error, match="lease"):
        Table(store, "table", "key", lease).save({})


def test_an_unfinished_or_later_store_does_not_open(tmp_path):
    store = Store.open_or_create(tmp_path)
    with pytest.raises(fd.Error, match="unfinished"):
        fd.open(tmp_path)
    store.amend(format_version=3)
    with pytest.raises(fd.Error, match="later release"):
        fd.open(tmp_path)
    assert json.loads((tmp_path / "zarr.json").read_text())["attributes"]["format_version"] == 3


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "T"])
@pytest.mark.parametrize("shape", [(0,), (7,), (7, 3), (0, 2)])
def test_our_chunks_are_those_of_zarr(rng, dtype, shape):
    array = rng.integers(-99, 99, shape).astype(dtype)
    made = zarr_files.encode_group({"x": (["row", "column"][: len(shape)], array)}, {})
    np.testing.assert_array_equal(zarr_files.open_group(made)["x"][...], array, strict=True)
    np.testing.assert_array_equal(zarr_files.decode_group(made)["x"], array, strict=True)


def test_a_store_cannot_name_files_outside_itself(trained, tmp_path):
    store = Store.open(shutil.copytree(trained, tmp_path / "s"))
    record = records.read_record(store.location, "fusion", 0)
    (tmp_path / "mine.txt").write_text("mine")
    record["files"]["../../mine.txt"] = zlib.crc32(b"mine")
    records.write_record(store.location, "fusion", 0, record)
    with pytest.raises(fd.Error, match="missing, damaged or replaced"):
        store.arrays("fusion")
    store.amend(stages={"../elsewhere": "key"})
    with pytest.raises(fd.Error, match="names files outside itself"):
        fd.open(store.location)


def test_credentials_in_a_url_are_refused_and_not_repeated():
    with pytest.raises(fd.Error, match="may not hold credentials") as refusal:
        files.absolute("s3://me:hunter2@bucket/store")
    assert "hunter2" not in str(refusal.value)
