import fgvc_dask as fd
from fgvc_dask.recipes.pretrained import Pretrained


def test_deep_classification(data, tmp_path, client):
    recipe = {"base": "deep", "descriptors": {"whole": {"size": 112}, "object": {"size": 112}}}
    result = fd.train(data / "surfaces/train", tmp_path / "s", recipe, client=client)
    assert result.recipe["descriptors"]["object"]["revision"] == Pretrained().pinned().revision
    rows = fd.predict(tmp_path / "s", data / "surfaces/test/gravel", heatmaps=tmp_path / "heat")
    assert [row.label for row in rows] == ["gravel"] * 3
    assert len(list((tmp_path / "heat").iterdir())) == 3


def test_deep_cosegmentation(data, tmp_path, client):
    recipe = {"base": "deep", "network": {"size": 224}}
    result = fd.coseg(data / "scenes", tmp_path / "s", recipe, truth=data / "truth", client=client)
    assert result.metrics["J"] > 0.9
    assert result["verdicts/contains_object"][:].tolist() == [True] * 12 + [False]
