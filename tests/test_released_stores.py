"""Stores that version 0.1 really wrote, by its own code, which is taken from git's history."""

import importlib.util
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from support import released_file, results, stamps

import fgvc_dask as fd

RECIPES = ["paper", "default"] + ["deep"] * bool(importlib.util.find_spec("transformers"))
WRITE = """
import json, sys
from distributed import Client
import fgvc_dask as fd

assert fd.__version__ == "0.1.0"
client = Client(
    processes=False, threads_per_worker=1, protocol="tcp", host="127.0.0.1", dashboard_address=None
)
predictions = {}
for recipe in sys.argv[1:]:
    predictions[recipe] = fd.train("train", f"{recipe}.zarr", recipe).predict("new", top=2)
    smaller = {"base": recipe, "network": {"size": 112}, "superpixels": {"count": 80}}
    fd.coseg("scenes", f"{recipe}-masks.zarr", smaller)
fd.encode("paper.zarr", "new", "vectors.zarr")
print(json.dumps(predictions))
"""


@pytest.fixture(scope="module")
def released(data, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("released")
    code = pytestconfig.cache.mkdir("released")  # where its compiled kernels outlast the run
    with tarfile.open(fileobj=io.BytesIO(released_file("archive", "{}", "fgvc_dask"))) as archive:
        archive.extractall(code, filter="data")
    for name in ("brick", "fur", "moon"):
        later = shutil.ignore_patterns("0[3-9].png")
        shutil.copytree(data / "surfaces/train" / name, folder / "train" / name, ignore=later)
        shutil.copytree(data / "surfaces/test" / name, folder / "new" / name)
    later = shutil.ignore_patterns("cup-0[3-9].png", "cup-1*")
    shutil.copytree(data / "scenes", folder / "scenes", ignore=later)
    environment = os.environ | {"PYTHONPATH": str(code), "NUMBA_OPT": "1"}
    command = [sys.executable, "-c", WRITE, *RECIPES]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (folder / "predictions.json").write_text(done.stdout)
    return folder


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_classifier_and_its_export_predict_the_same(released, tmp_path, recipe):
    store = released / f"{recipe}.zarr"
    expected = json.loads((released / "predictions.json").read_text())[recipe]
    for model in (store, fd.export(store, tmp_path / "model.zip")):
        found = fd.predict(model, released / "new", top=2)
        assert [row.label for row in found[::2]] == [row[1] for row in expected[::2]]
        probabilities = [row.probability for row in found]
        np.testing.assert_allclose(probabilities, [row[2] for row in expected], atol=0.01)


def test_every_store_opens_whole_verifies_and_reports_unchanged(released, tmp_path):
    stores = sorted(released.glob("*.zarr"))
    assert len(stores) == 2 * len(RECIPES) + 1
    for store in stores:
        before, result = stamps(store), fd.open(store)
        assert result.store.format_version == 1
        assert result.store.damage() == []
        assert len(result.images) == result.metrics["images"]
        assert results(store)
        if store.name != "vectors.zarr":
            fd.report(store, tmp_path / "report.html")
            assert "data:image/jpeg" in (tmp_path / "report.html").read_text("utf-8")
        assert stamps(store) == before


@pytest.mark.parametrize("command", ["update", "overwrite"])
def test_it_is_brought_to_this_format_with_nothing_left_over(released, tmp_path, client, command):
    store, images = shutil.copytree(released / "paper.zarr", tmp_path / "s"), released / "train"
    if command == "update":
        result = fd.update(images, store, client=client)
    else:
        result = fd.train(images, store, "paper", overwrite=True, client=client)
    assert (result.store.format_version, result.store.damage()) == (2, [])
    assert [row.label for row in result.predict(released / "new/fur")] == ["fur"] * 3
    fd.train(images, tmp_path / "fresh", "paper", client=client)
    assert stamps(store).keys() == stamps(tmp_path / "fresh").keys()


def test_its_masks_are_still_written_but_its_groups_need_fitting_again(released, tmp_path, client):
    store = shutil.copytree(released / "paper-masks.zarr", tmp_path / "s")
    fd.coseg(
        released / "scenes", store, fd.open(store).recipe, output=tmp_path / "v.csv", client=client
    )
    assert fd.open(store).store.format_version == 1
    assert int((tmp_path / "v.csv").read_text().splitlines()[1].split(",")[-1]) > 50
    with pytest.raises(fd.Error, match="again with --overwrite"):
        fd.segment(released / "default-masks.zarr", released / "scenes")
