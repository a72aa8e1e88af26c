"""The recipes that use a network, from end to end."""

import fgvc_dask as fd
from fgvc_dask.recipes.pretrained import Pretrained

GLANCE = {"size": 56}
OBJECT = {"size": 70, "glance": 56}
SMALL = {"descriptors": {"whole": GLANCE, "object": OBJECT, "parts": OBJECT}}


def test_deep_classification(data, tmp_path, client):
    recipe = SMALL | {"base": "deep"}
    result = fd.train(data / "surfaces/train", tmp_path / "s", recipe, client=client)
    stored = result.recipe["descriptors"]["object"]
    assert (stored["revision"], stored["precision"]) == (Pretrained().pinned().revision, "int8")
    rows = fd.predict(tmp_path / "s", data / "surfaces/test/gravel", heatmaps=tmp_path / "heat")
    assert [row.label for row in rows] == ["gravel"] * 3
    assert len(list((tmp_path / "heat").glob("*.*g"))) == 3


def test_deep_cosegmentation(data, tmp_path, client):
    recipe = {"base": "deep", "network": {"size": 224}}
    result = fd.coseg(data / "scenes", tmp_path / "s", recipe, truth=data / "truth", client=client)
    assert result.metrics["J"] > 0.9
    assert result["verdicts/contains_object"][:].tolist() == [True] * 12 + [False]
