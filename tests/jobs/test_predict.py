import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from support import TINY, run, run_json

import fgvc_dask as fd
from fgvc_dask.models.classifier import Classifier


def test_a_copied_store_predicts_what_it_scored_here_and_on_a_cluster(trained, tmp_path, client):
    result = fd.open(shutil.copytree(trained, tmp_path / "copy"))
    paths = result["images/path"][-18:]
    here = result.predict(paths)
    np.testing.assert_allclose(
        [p.probability for p in here], result["results/confidence"][-18:], 1e-4
    )
    there = fd.predict(tmp_path / "copy", paths, client=client)
    assert [p.label for p in there] == [p.label for p in here]


def test_a_picture_in_memory_is_labelled_as_its_file_is(trained, data, client):
    path = data / "surfaces/test/grass/00.png"
    [by_path] = fd.open(trained).predict(path)
    assert by_path.label == "grass"
    with path.open("rb") as file:
        forms = [np.asarray(Image.open(path)), path.read_bytes(), Image.open(path), file]
        for form in forms:
            assert [row[1:] for row in fd.open(trained).predict(form)] == [by_path[1:]]
        there = fd.predict(trained, [path, *forms], client=client)
    assert [row[1:] for row in there] == [by_path[1:]] * 5


def test_a_probability_does_not_depend_on_the_other_images(trained, data):
    result = fd.open(trained)
    together = result.predict(data / "surfaces/test")
    assert [result.predict(row.path)[0] for row in together[::5]] == together[::5]


def test_a_channel_of_no_weight_is_not_worked_out(trained):
    classifier = Classifier.load(fd.open(trained).store)
    classifier.weights[:] = 0, 1, 0
    scene = classifier.describer.scene(np.zeros((80, 80, 3), np.uint8))
    assert list(classifier.vectors(scene)) == ["cca"]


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
    halves = [Image.open(data / f"surfaces/test/{name}/00.png") for name in ("brick", "gravel")]
    classifier = Classifier.load(fd.open(trained).store)
    scene = classifier.describer.scene(np.hstack([half.convert("RGB") for half in halves]))
    left, right = np.hsplit(classifier.heat(scene, list(classifier.classes).index("brick")), 2)
    assert left.sum() > 2 * right.sum()


def test_a_model_trained_on_boxes_needs_them(data, tmp_path, client):
    rows = [(p, p.parent.name, 10, 5, 60, 80) for p in data.glob("surfaces/train/[bm]*/*.png")]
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
