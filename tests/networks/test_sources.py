"""Which models are accepted, how they are pinned, and what may be requested."""

import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file

from fgvc_dask.errors import Error
from fgvc_dask.recipes.pretrained import Pretrained

COMMIT = "0123456789" * 4
RGB = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)


@pytest.fixture
def folder(tmp_path, rng):
    """A ViT of one layer."""
    folder = tmp_path / "models/tiny"
    folder.mkdir(parents=True)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 4}
    (folder / "config.json").write_text(json.dumps({"model_type": "vit"} | sizes))
    (folder / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5}')
    roles = [f"attention.attention.{role}" for role in ("query", "key", "value")]
    roles += ["attention.output.dense", "intermediate.dense", "output.dense"]
    norms = ["layernorm", "encoder.layer.0.layernorm_before", "encoder.layer.0.layernorm_after"]
    shapes = {f"encoder.layer.0.{role}.weight": (8, 8) for role in roles}
    shapes |= {f"{norm}.{part}": (8,) for norm in norms for part in ("weight", "bias")}
    shapes["embeddings.cls_token"] = 1, 1, 8
    shapes["embeddings.position_embeddings"] = 1, 10, 8
    shapes["embeddings.patch_embeddings.projection.weight"] = 8, 3, 4, 4
    shapes["embeddings.patch_embeddings.projection.bias"] = (8,)
    arrays = {key: rng.standard_normal(shape, np.float32) for key, shape in shapes.items()}
    save_file(arrays, folder / "model.safetensors")
    return folder


@pytest.fixture
def requested(folder, tmp_path, monkeypatch):
    """The files asked of a hub on loopback that serves `folder` by any name, to an empty cache."""
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = folder / self.path.rsplit("/", 1)[1]
            asked.append(path.name)
            body = path.read_bytes() if path.exists() else b""
            self.send_response(200 if body else 404)
            self.send_header("X-Error-Code", "" if body else "EntryNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield asked
        server.shutdown()


def stored(settings):
    return Pretrained.model_validate_json(settings.model_dump_json())


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_pinning_fetches_all_that_a_worker_needs(requested):
    pinned = Pretrained(model="we/pinned").pinned()
    assert (pinned.revision, pinned.precision) == (COMMIT, "int8")
    requested.clear()
    assert stored(pinned).load().tokens(RGB).patches.shape == (4, 6, 8)
    assert requested == []


def test_a_stored_recipe_requests_nothing_until_the_user_names_its_model(requested):
    theirs = Pretrained(model="stranger/model", revision=COMMIT)
    with pytest.raises(Error, match="--model stranger/model"):
        theirs.load()
    with pytest.raises(Error, match="not on this machine"):
        Pretrained(revision="refs/pr/1").load()
    with pytest.raises(Error, match="made with the model stranger/model, not other/model"):
        theirs.found_at("other/model")
    assert requested == []
    theirs.found_at("stranger/model")
    assert theirs.width == 8


def test_a_worker_with_its_own_cache_fetches_the_model_that_the_user_named(requested, tmp_path):
    pinned = Pretrained(model="we/remote").pinned()
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(Error, match="not on this machine"):
        stored(pinned).load()
    assert pickle.loads(pickle.dumps(pinned)).load().width == 8


@pytest.mark.parametrize(
    "family", ["ijepa", "siglip_vision_model", "dinov3_vit", "vit_mae", "swin"]
)
def test_other_families_are_refused_before_their_weights_are_fetched(family, folder, requested):
    configure(folder, model_type=family)
    with pytest.raises(Error, match=f"we/other is of the type '{family}'"):
        Pretrained(model="we/other").pinned()
    assert set(requested) == {"config.json"}


def test_a_wish_to_wait_for_ever_still_downloads(requested, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
    assert Pretrained(model="we/tiny").pinned().revision == COMMIT


def test_pickled_weights_are_never_fetched(folder, requested):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(Error, match=r"has no model\.safetensors"):
        Pretrained(model="we/pickled").pinned()
    assert "pytorch_model.bin" not in requested


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "preprocessor_config.json").unlink(), "has no preprocessor_config"),
        (lambda f: (f / "preprocessor_config.json").write_text("{}"), "no image_mean"),
        (lambda f: (f / "config.json").write_text("{"), "cannot be read"),
        (lambda f: os.truncate(f / "model.safetensors", 900), "cannot be read"),
        (lambda f: configure(f, hidden_act="relu"), "hidden_act = 'relu'"),
        (lambda f: configure(f, patch_size=[4, 8]), "square patches"),
        (lambda f: configure(f, num_attention_heads=3), "sizes"),
        (lambda f: configure(f, num_hidden_layers=2), "has no encoder.layer.1"),
        (lambda f: configure(f, hidden_size=16), "has the shape"),
    ],
)
def test_a_faulty_folder_is_refused_by_name(spoil, message, folder):
    spoil(folder)
    with pytest.raises(Error, match=message) as caught:
        Pretrained(model=str(folder)).pinned().load()
    assert str(folder) in str(caught.value)


def test_a_folder_whose_configuration_changes_is_another_model(folder):
    pinned = Pretrained(model=str(folder)).pinned()
    configure(folder, layer_norm_eps=0.1)
    assert Pretrained(model=str(folder)).pinned().identity() != pinned.identity()
    with pytest.raises(Error, match="missing or has changed"):
        stored(pinned).load()


def test_a_folder_pinned_by_its_weights_alone_still_loads(folder):
    digest = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    found = Pretrained(model=str(folder), revision=f"sha256:{digest}").load().tokens(RGB)
    exact = Pretrained(model=str(folder), precision="float32").pinned().load().tokens(RGB)
    np.testing.assert_array_equal(found.summary, exact.summary)


def test_an_exported_folder_has_no_path_and_is_found_by_its_digest(folder, tmp_path):
    pinned = Pretrained(model=str(folder)).pinned()
    exported = stored(pinned.portable())
    assert exported.model == "tiny"
    with pytest.raises(Error, match="--model"):
        exported.load()
    with pytest.raises(Error, match="not a folder with the files"):
        exported.found_at(str(tmp_path))
    found = exported.found_at(str(folder.rename(tmp_path / "moved")))
    assert found.identity() == pinned.identity()
    assert found.load().width == 8


def test_running_needs_no_torch_and_turns_telemetry_off_before_the_runtime_loads(folder):
    script = """
import os, sys
def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.addaudithook(check)
from fgvc_dask.recipes.pretrained import Pretrained
Pretrained(model=sys.argv[1]).pinned().load()
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, folder], check=True)
