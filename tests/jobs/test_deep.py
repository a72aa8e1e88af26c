"""The recipes that use a network, from end to end."""

import shutil

import pytest

import fgvc_dask as fd
from fgvc_dask.networks import sources
from fgvc_dask.recipes import classification

OBJECT = {"size": 70, "glance": 56}
SMALL = {"descriptors": {"whole": {"size": 56}, "object": OBJECT, "parts": OBJECT}}


@pytest.fixture
def few(data, tmp_path):
    for name in ("brick", "gravel", "moon"):
        later = shutil.ignore_patterns("0[4-9].png")
        shutil.copytree(data / "surfaces/train" / name, tmp_path / "few" / name, ignore=later)
    return tmp_path / "few"


def test_hybrid_trains_and_explains_itself(few, data, tmp_path, client):
    channels = classification.load("hybrid").model_dump()["channels"]
    recipe = SMALL | {"base": "hybrid", "channels": [c | {"components": 4} for c in channels]}
    result = fd.train(few, tmp_path / "s", recipe, client=client)
    stored = result.recipe["descriptors"]["object"]
    assert (len(stored["revision"]), stored["precision"]) == (40, "int8")
    rows = fd.predict(tmp_path / "s", data / "surfaces/test/gravel", heatmaps=tmp_path / "heat")
    assert [row.label for row in rows] == ["gravel"] * 3
    assert len(list((tmp_path / "heat").glob("*.*g"))) == 3


def test_a_folders_model_is_named_again_to_apply_an_exported_file(few, data, tmp_path, client):
    folder = shutil.copytree(sources.locate(sources.DEFAULT_MODEL, None), tmp_path / "mine")
    fd.train(few, tmp_path / "s", SMALL | {"base": "deep"}, model=str(folder), client=client)
    exported, new = fd.export(tmp_path / "s", tmp_path / "m.zip"), data / "surfaces/test/moon"
    assert str(tmp_path) not in str(fd.open(exported).recipe)
    moved = folder.rename(tmp_path / "moved")
    with pytest.raises(fd.Error, match="--model"):
        fd.predict(exported, new)
    assert [row.label for row in fd.predict(exported, new, model=str(moved))] == ["moon"] * 3


def test_hybrids_fisher_channels_are_defaults():
    hybrid, default = classification.load("hybrid"), classification.load("default")
    fisher = [channel for channel in hybrid.channels if channel.is_fitted]
    assert fisher
    for channel in fisher:
        assert channel in default.channels
        assert hybrid.descriptors[channel.descriptor] == default.descriptors[channel.descriptor]


def test_deep_cosegmentation(data, tmp_path, client):
    recipe = {"base": "deep", "network": {"size": 224}}
    result = fd.coseg(data / "scenes", tmp_path / "s", recipe, truth=data / "truth", client=client)
    assert result.metrics["J"] > 0.9
    assert result["verdicts/contains_object"][:].tolist() == [True] * 12 + [False]
