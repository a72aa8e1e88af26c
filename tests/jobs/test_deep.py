import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from skimage import data as photographs

import fgvc_dask as fd
from fgvc_dask.methods.descriptors import network

MODEL = "facebook/dinov2-small"
has_extra = importlib.util.find_spec("transformers") is not None
needs_extra = pytest.mark.skipif(not has_extra, reason="the deep extra is not installed")


def test_without_torch_the_package_imports_and_deep_says_what_to_install(data, tmp_path):
    script = (
        "from fgvc_dask import *\n"
        "import sys; assert 'torch' not in sys.modules; sys.modules['torch'] = None\n"
        "from fgvc_dask.cli.main import main; main()"
    )
    for command, images in (("train", "surfaces"), ("coseg", "scenes")):
        arguments = [command, data / images, tmp_path / "s", "--recipe", "deep"]
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
        assert done.returncode == 1
        assert b'pip install ".[deep]"' in done.stderr


@needs_extra
def test_tokens_and_attention_are_those_of_transformers():
    import torch
    from transformers import AutoModel

    rgb = photographs.chelsea()[50:190, 100:296]
    [found] = network.load(*network.pin(MODEL)).tokens(rgb[None])
    pixels = (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.inference_mode():
        model = AutoModel.from_pretrained(MODEL, attn_implementation="eager")
        seen = model(torch.tensor(pixels).float().permute(2, 0, 1)[None], output_attentions=True)
    attention = seen.attentions[-1][0, :, 0, 1:].mean(0)
    assert np.corrcoef(found.summary, seen.last_hidden_state[0, 0])[0, 1] > 0.995
    assert np.corrcoef(found.attention.ravel(), attention)[0, 1] > 0.99


@needs_extra
def test_deep_classification(data, tmp_path, client):
    recipe = {"base": "deep", "descriptors": {"whole": {"size": 112}, "object": {"size": 112}}}
    result = fd.train(data / "surfaces/train", tmp_path / "s", recipe, client=client)
    assert result.recipe["descriptors"]["object"]["revision"] == network.pin(MODEL)[1]
    rows = fd.predict(tmp_path / "s", data / "surfaces/test/gravel", heatmaps=tmp_path / "heat")
    assert [row.label for row in rows] == ["gravel"] * 3
    assert len(list((tmp_path / "heat").iterdir())) == 3


@needs_extra
def test_deep_cosegmentation(data, tmp_path, client):
    recipe = {"base": "deep", "network": {"size": 224}}
    result = fd.coseg(data / "scenes", tmp_path / "s", recipe, truth=data / "truth", client=client)
    assert result.metrics["J"] > 0.9
    assert result["verdicts/contains_object"][:].tolist() == [True] * 12 + [False]
