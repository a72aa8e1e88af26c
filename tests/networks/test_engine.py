"""The engine against transformers, and its 8-bit arithmetic against exact sums."""

import numpy as np
import pytest
from skimage import data as photographs

from fgvc_dask.networks import graphs, onnx_format, runtime
from fgvc_dask.networks.network import Passage
from fgvc_dask.recipes.pretrained import Pretrained

RGB = photographs.chelsea()[50:190, 100:296]
TINY = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 112}
NETWORKS = {
    "dinov2": ("Dinov2Model", {"patch_size": 14}),
    "swiglu": ("Dinov2Model", {"patch_size": 14, "use_swiglu_ffn": True}),
    "registers": ("Dinov2WithRegistersModel", {"patch_size": 14, "qkv_bias": False}),
    "vit": ("ViTModel", {"patch_size": 16, "intermediate_size": 70}),
    "vit-classifier": ("ViTForImageClassification", {"patch_size": 16, "intermediate_size": 64}),
}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def saved(torch, transformers, tmp_path):
    """Saves a network with random weights in `tmp_path`, and returns its body."""

    def save(kind, dtype=torch.float32, **options):
        name, settings = NETWORKS[kind]
        model_class = getattr(transformers, name)
        config = model_class.config_class(**TINY, **settings, attn_implementation="eager")
        torch.manual_seed(0)
        model = model_class(config).eval()
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.to(dtype).save_pretrained(tmp_path, **options)
        scaling = '{"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}'
        (tmp_path / "preprocessor_config.json").write_text(scaling)
        return model.float().base_model

    return save


def reference(torch, model, rgb):
    """The last layer's tokens, and the class token's attention."""
    pixels = torch.tensor((rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
    with torch.inference_mode():
        batch = pixels.float().permute(2, 0, 1)[None]
        seen = model(batch, output_attentions=True, interpolate_pos_encoding=True)
    return seen.last_hidden_state[0].numpy(), seen.attentions[-1][0, :, 0].mean(0).numpy()


def load(model, precision="float32"):
    return Pretrained(model=str(model), precision=precision).pinned().load()


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def assert_same(found, states, attention):
    count = found.attention.size
    np.testing.assert_allclose(found.summary, states[0], atol=1e-3)
    np.testing.assert_allclose(found.patches.reshape(count, -1), unit(states[-count:]), atol=1e-4)
    np.testing.assert_allclose(found.attention.ravel(), attention[-count:], atol=1e-5)


@pytest.mark.parametrize("kind", NETWORKS)
def test_each_family_is_as_in_transformers(kind, torch, saved, tmp_path):
    model = saved(kind)
    for rgb in (RGB, RGB[:112, :112], RGB[:50, :75]):
        states, attention = reference(torch, model, rgb)
        assert_same(load(tmp_path).tokens(rgb), states, attention)
        assert unit(load(tmp_path, "int8").tokens(rgb).summary) @ unit(states[0]) > 0.995


def test_shards_in_bfloat16_are_read(torch, saved, tmp_path):
    model = saved("dinov2", torch.bfloat16, max_shard_size="60KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_same(load(tmp_path).tokens(RGB), *reference(torch, model, RGB))


def test_the_default_model_is_as_in_transformers(torch, transformers):
    name = Pretrained().model
    model = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")
    states, attention = reference(torch, model, RGB)
    assert_same(load(name).tokens(RGB), states, attention)
    rounded = load(name, "int8").tokens(RGB)
    assert unit(rounded.summary) @ unit(states[0]) > 0.99
    assert np.corrcoef(rounded.attention.ravel(), attention[1:])[0, 1] > 0.98


def test_kept_patches_have_their_own_positions(torch, saved, tmp_path, rng):
    model = saved("registers")
    kept = rng.random((10, 14)) < 0.4
    rows = np.append(np.ones(5, bool), kept)
    model.embeddings.register_forward_hook(lambda _, __, tokens: tokens[:, rows])
    states, attention = reference(torch, model, RGB)
    found = load(tmp_path).tokens(RGB, kept)
    np.testing.assert_allclose(found.patches[kept], unit(states[5:]), atol=1e-4)
    np.testing.assert_allclose(found.attention[kept], attention[5:], atol=1e-5)
    assert not found.patches[~kept].any()


def test_the_class_row_alone_is_that_of_the_whole_layer(saved, tmp_path):
    saved("registers")
    network = load(tmp_path)
    summary = Passage(network, RGB).summary()
    np.testing.assert_allclose(summary, network.tokens(RGB).summary, atol=1e-5)


@pytest.mark.parametrize("inputs", [7, 384, 1000])
def test_eight_bit_sums_are_exact_on_any_processor(inputs, rng):
    weight = np.vstack([np.ones(inputs), -np.ones(inputs), rng.normal(size=(30, inputs))])
    integers, steps = graphs.quantised(weight.astype(np.float32))
    assert np.all(np.abs(integers * steps[:, None] - weight) <= 0.501 * steps[:, None])

    operands = {"weight": integers.T, "steps": np.ones_like(steps)}
    node = onnx_format.node("DynamicQuantizeMatMul", "com.microsoft", ["x", *operands], "y", {})
    graph = onnx_format.model(
        [node],
        [onnx_format.constant(*operand) for operand in operands.items()],
        [onnx_format.variable("x", "float32")],
        [onnx_format.variable("y", "float32")],
        {"": 18, "com.microsoft": 1},
    )
    x = np.vstack([np.full(inputs, 255), rng.integers(0, 256, (8, inputs))])
    [found] = runtime.session(graph, "int8").run(None, {"x": x.astype(np.float32)})
    np.testing.assert_allclose(found, x @ integers.T, rtol=1e-6)


def test_workers_take_the_lowest_free_place(tmp_path):
    claims = [runtime.claim_place(tmp_path) for _ in range(3)]
    assert [place for place, _ in claims] == [0, 1, 2]
    claims[1][1].release()
    assert runtime.claim_place(tmp_path)[0] == 1
