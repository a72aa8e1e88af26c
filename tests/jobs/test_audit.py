import csv
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data as photographs
from support import PLAIN, run_json

import fgvc_dask as fd

STRANGERS = [photographs.text()[:80, :80], photographs.checkerboard()[:80, :80]]


@pytest.fixture(scope="module")
def flawed(data, tmp_path_factory, client):
    """A store of the surfaces with two wrong labels, a copy, and a picture of none of them."""
    folder = shutil.copytree(data / "surfaces", tmp_path_factory.mktemp("flawed") / "surfaces")
    (folder / "train/brick/00.png").rename(folder / "train/moon/wrong.png")
    (folder / "test/grass/00.png").rename(folder / "test/brick/wrong.png")
    original = Image.open(folder / "train/gravel/00.png")
    ImageOps.mirror(original).resize((70, 70)).save(folder / "train/gravel/again.jpg", quality=90)
    Image.fromarray(STRANGERS[1]).save(folder / "train/fur/odd.png")
    recipe = PLAIN | {"channels": [PLAIN["channels"][0] | {"components": 64, "balance": 0.75}]}
    fd.train(folder, folder.with_suffix(".zarr"), recipe, client=client)
    return folder.with_suffix(".zarr")


def named(findings, issue):
    def short(text):
        return text and text.split("/surfaces/")[-1]

    return [(short(f.path), short(f.suggestion)) for f in findings if f.issue == issue]


def test_audit_puts_what_was_planted_first(flawed):
    findings = fd.audit(flawed)
    wrong = {("train/moon/wrong.png", "brick"), ("test/brick/wrong.png", "grass")}
    assert wrong <= set(named(findings, "label")[:3])
    assert named(findings, "copy") == [("train/gravel/again.jpg", "train/gravel/00.png")]
    # One tile of the moon is about as unlike the rest, and rounding can put either first.
    assert ("train/fur/odd.png", None) in named(findings, "outlier")[:2]


def test_the_command_writes_the_list_and_the_report_shows_it(flawed, tmp_path):
    printed = run_json("audit", flawed, "--output", tmp_path / "audit.csv")
    header, *rows = csv.reader((tmp_path / "audit.csv").read_text().splitlines())
    assert header == ["path", "issue", "score", "label", "suggestion"]
    assert [row[0] for row in rows] == [finding["path"] for finding in printed["findings"]]
    page = (tmp_path / fd.report(flawed, tmp_path / "report.html")).read_text("utf-8")
    for text in ("Labelled moon, but looks like brick", "again.jpg", "odd.png", 'id="thresholds"'):
        assert text in page


def test_a_stranger_gets_a_low_probability_and_the_export_keeps_that(flawed, data, tmp_path):
    for model in (flawed, fd.export(flawed, tmp_path / "m.zip")):
        assert max(row.probability for row in fd.predict(model, STRANGERS)) < 0.3
        known = [row.probability for row in fd.predict(model, data / "surfaces/test")]
        assert np.median(known) > 0.7


def test_embeddings_have_unit_length_and_neighbours_of_their_class(trained, tmp_path, client):
    result = fd.open(trained)
    vectors, images = result["embedding/vectors"][:], result.images
    assert vectors.shape[1] <= 512
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    tested = images.split == "test"
    nearest = (vectors[tested] @ vectors[~tested].T).argmax(axis=1)
    assert np.mean(images.label[~tested][nearest] == images.label[tested]) > 0.85
    encoded = fd.encode(trained, images.path[tested], tmp_path / "v", client=client)
    np.testing.assert_allclose(encoded["embedding/vectors"], vectors[tested], atol=1e-3)


def test_an_embedding_owes_nothing_to_its_own_label(flawed):
    result = fd.open(flawed)
    vectors, images = result["embedding/vectors"][:], result.images
    [wrong] = vectors[images.name == "train/moon/wrong.png"]
    closeness = {name: (vectors[images.label == name] @ wrong).mean() for name in ("brick", "moon")}
    assert closeness["brick"] > closeness["moon"] + 0.3
