import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from support import TINY, run, run_json

import fgvc_dask as fd


def test_a_copied_store_predicts_what_it_scored_here_and_on_a_cluster(trained, tmp_path, client):
    result = fd.open(shutil.copytree(trained, tmp_path / "copy"))
    paths = result["images/path"][-18:]
    here = result.predict(paths)
    np.testing.assert_allclose(
        [p.probability for p in here], result["results/confidence"][-18:], 1e-4
    )
    there = fd.predict(tmp_path / "copy", paths, client=client)
    assert [p.label for p in there] == [p.label for p in here]


def test_an_array_is_labelled_as_its_file_is(trained, data):
    path = data / "surfaces/test/grass/00.png"
    by_path, by_array = fd.open(trained).predict([path, np.asarray(Image.open(path))])
    assert by_path[1:] == by_array[1:] == ("grass", by_path.probability, None)


def test_the_command_writes_ranks_reasons_and_heat_maps(trained, data, tmp_path):
    (tmp_path / "new").mkdir()
    shutil.copy(data / "surfaces/test/brick/00.png", tmp_path / "new/wall.JPG")
    (tmp_path / "new/empty.png").touch()
    options = ["--top", 2, "--output", "out.csv", "--heatmaps", "heat"]
    assert run_json("predict", trained, "new", *options, cwd=tmp_path)["left_out"] == 1
    header, empty, first, second = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["path", "label", "probability", "error"]
    assert empty == ["new/empty.png", "", "", "the file is empty"]
    assert first[:2] == ["new/wall.JPG", "brick"]
    assert float(first[2]) > float(second[2])
    assert Image.open(tmp_path / "heat/wall.heatmap.png").size == (80, 80)


def test_heat_lies_where_the_class_is(trained, data, tmp_path):
    from fgvc_dask.pipelines.classification.features import Scene
    from fgvc_dask.pipelines.classification.model import Model

    halves = [Image.open(data / f"surfaces/test/{name}/00.png") for name in ("brick", "gravel")]
    model = Model.of(fd.open(trained).store)
    described = next(model.describe([Scene(np.hstack([h.convert("RGB") for h in halves]))]))
    left, right = np.hsplit(model.heat(described, list(model.classes).index("brick")), 2)
    assert left.sum() > 2 * right.sum()


def test_a_model_trained_on_boxes_needs_them(data, tmp_path, client):
    rows = [(p, p.parent.name, 10, 5, 60, 200) for p in data.glob("surfaces/train/[bm]*/*.png")]
    with (tmp_path / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "x", "y", "width", "height"), *rows])
    result = fd.train(tmp_path / "list.csv", tmp_path / "s", TINY, boxes=True, client=client)
    with pytest.raises(fd.Error, match="trained on boxes"):
        result.predict(rows[0][0])
    cropped = result.predict(np.asarray(Image.open(rows[0][0]))[5:, 10:70], cropped=True)[0]
    assert result.predict(tmp_path / "list.csv")[0].probability == pytest.approx(
        cropped.probability, 1e-4
    )


def test_encode_gives_new_images_the_models_vectors(trained, tmp_path, client):
    model = fd.open(trained)
    encoded = fd.encode(trained, model["images/path"][-3:], tmp_path / "v", client=client)
    for name in ("pca", "pcca"):
        path = f"channels/{name}/encoded/vectors"
        np.testing.assert_array_equal(encoded[path], model[path][-3:])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["train", "nowhere", "s"], 1, "nowhere does not exist"),
        (["predict", ".", "a.png"], 1, "no fgvc-dask store"),
        (["coseg", ".", "s"], 1, "has no images"),
        (["train", "a", "b", "--workers", "0"], 2, "--workers"),
        (["train"], 2, "DATASET"),
    ],
)
def test_a_users_mistake_gets_a_sentence_and_a_status(tmp_path, arguments, status, message):
    done = run(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())
