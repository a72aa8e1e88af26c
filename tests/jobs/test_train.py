import csv
import shutil

import numpy as np
import pytest
from support import TINY, assert_same_results, results, run, stamps

import fgvc_dask as fd
from fgvc_dask.pipelines.classification import regression


def with_channels(**changes):
    return TINY | {"channels": [channel | changes for channel in TINY["channels"]]}


def test_the_surfaces_are_told_apart(trained):
    result = fd.open(trained)
    assert result.metrics["accuracy"] > 0.85
    assert result.metrics["splits"] == {"train": 36, "validation": 12, "holdout": 0, "test": 18}
    labels = result["labels/classes"][:][result["labels/label"][:]]
    assert [path.split("/")[-2] for path in result["images/path"][:]] == list(labels)


def test_a_shuffled_list_on_one_worker_gives_the_same_model(trained, surfaces, tmp_path, rng):
    rows = [(p.relative_to(surfaces), *p.parts[-2:-4:-1]) for p in surfaces.rglob("*.png")]
    with (surfaces / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rng.permutation(rows)])
    fd.train(surfaces / "list.csv", tmp_path / "s.zarr", TINY, workers=1)
    assert_same_results(trained, tmp_path / "s.zarr")


def test_unreadable_images_are_named_and_change_nothing(
    trained, surfaces, tmp_path, client, caplog
):
    caplog.set_level("WARNING")  # the cluster silences the handler that pytest lends it
    (surfaces / "train/brick/00-empty.jpg").touch()
    (surfaces / "test/moon/cut.png").write_bytes((surfaces / "test/moon/00.png").read_bytes()[:99])
    result = fd.train(surfaces, tmp_path / "s.zarr", TINY, client=client)
    assert result.metrics == fd.open(trained).metrics | {"images": 68, "left_out": 2}
    assert [i.name for i in result.images if i.error] == [
        "test/moon/cut.png",
        "train/brick/00-empty.jpg",
    ]
    assert "00-empty.jpg: the file is empty" in caplog.text
    path = "channels/pcca/classifier/coefficients"
    np.testing.assert_array_equal(result[path], fd.open(trained)[path])


def test_test_labels_reach_no_fit(trained, surfaces, tmp_path, client):
    for old, new in (("brick", "x"), ("moon", "brick"), ("x", "moon")):
        (surfaces / "test" / old).rename(surfaces / "test" / new)
    swapped = fd.train(surfaces, tmp_path / "s.zarr", TINY, client=client)

    def by_picture(result):
        pairs = zip(result.images, result["results/probabilities"][:], strict=True)
        return np.array(
            [p for i, p in sorted(pairs, key=lambda x: x[0].digest) if i.split == "test"]
        )

    np.testing.assert_allclose(by_picture(swapped), by_picture(fd.open(trained)), atol=1e-5)


def test_random_labels_score_at_chance_even_where_pcca_leans_on_them(data, tmp_path, client, rng):
    for number, path in enumerate(rng.permutation(sorted(data.glob("surfaces/*/*/*.png")))):
        (folder := tmp_path / "d" / str(number % 3)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}.png")
    metrics = fd.train(
        tmp_path / "d", tmp_path / "s", with_channels(beta=0.9), client=client
    ).metrics
    assert metrics["scored_on"] == "holdout"
    assert max(metrics["accuracy"], metrics["validation_accuracy"]) < 0.7


def test_copies_stay_together_in_our_split_and_are_counted_in_the_users(surfaces, tmp_path, client):
    for path in list(surfaces.glob("train/*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    ours = fd.train(surfaces / "train", tmp_path / "a", TINY, client=client)
    assert len({(i.digest, i.split) for i in ours.images}) == len({i.digest for i in ours.images})
    shutil.copy(surfaces / "train/fur/00.png", surfaces / "test/fur/again.png")
    theirs = fd.train(surfaces, tmp_path / "b", TINY, client=client)
    assert theirs.metrics["test_images_also_trained_on"] == 1


def test_a_class_of_one_image_and_a_class_only_in_the_test_split(surfaces, tmp_path, client):
    shutil.rmtree(surfaces / "train/moon")
    for path in sorted(surfaces.glob("train/fur/*"))[1:]:
        path.unlink()
    result = fd.train(surfaces, tmp_path / "s", TINY, client=client)
    assert {i.error for i in result.images if i.label == "moon"} == {
        "its class has no training images"
    }
    assert result.predict(surfaces / "train/fur/00.png")[0].label == "fur"


@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_two_classes_of_one_image_each(data, tmp_path, client, recipe):
    for name in ("brick", "moon"):
        (tmp_path / "d" / name).mkdir(parents=True)
        shutil.copy(data / f"surfaces/train/{name}/00.png", tmp_path / "d" / name)
    result = fd.train(tmp_path / "d", tmp_path / "s", recipe, client=client)
    assert result.metrics["accuracy"] is None
    assert [row.label for row in result.predict(tmp_path / "d")] == ["brick", "moon"]
    fd.report(tmp_path / "s")
    assert "no accuracy" in (tmp_path / "s.report.html").read_text("utf-8")


def test_the_default_recipe_stores_maps_and_predicts_as_it_scored(data, tmp_path, client):
    result = fd.train(data / "surfaces", tmp_path / "s", client=client)
    assert result.metrics["accuracy"] > 0.9
    assert result["foreground/maps/map"].shape == (66, 64, 64)
    found = [row.probability for row in result.predict(result["images/path"][-5:])]
    np.testing.assert_allclose(found, result["results/confidence"][-5:], atol=1e-4)


def test_words_and_keeping_every_descriptor(data, tmp_path, client):
    recipe = with_channels(encoder="words", components=32)
    sampled = fd.train(data / "surfaces", tmp_path / "a", recipe, client=client)
    recipe["descriptors"] = {"sift": TINY["descriptors"]["sift"] | {"keep": "all"}}
    kept = fd.train(data / "surfaces", tmp_path / "b", recipe, client=client)
    assert kept.metrics == sampled.metrics
    assert kept.metrics["accuracy"] > 0.7
    assert set(np.diff(kept["descriptors/sift/descriptor_offsets"][:]).flat) == {17 * 17}


@pytest.mark.parametrize("classifier", ["logistic", "ridge"])
def test_a_classifier_fitted_by_blocks_agrees(data, tmp_path, client, monkeypatch, classifier):
    recipe = TINY | {"channels": [TINY["channels"][0] | {"classifier": classifier}]}
    whole = fd.train(data / "surfaces", tmp_path / "a", recipe, client=client)
    monkeypatch.setattr(regression, "IN_MEMORY_VALUES", 0)
    monkeypatch.setattr(regression, "_ROWS_PER_LEAF", 20)
    by_blocks = fd.train(data / "surfaces", tmp_path / "b", recipe, client=client)
    path = "results/probabilities"
    np.testing.assert_allclose(by_blocks[path], whole[path], atol=0.02)
    assert results(tmp_path / "a").keys() == results(tmp_path / "b").keys()


def test_a_finished_store_changes_only_with_overwrite(trained, surfaces, tmp_path, client):
    store = shutil.copytree(trained, tmp_path / "s.zarr")
    before, fewer = stamps(store), TINY | {"channels": TINY["channels"][:2]}
    fd.train(surfaces, store, TINY, client=client)
    with pytest.raises(fd.Error, match=r"another recipe.*--overwrite"):
        fd.train(surfaces, store, fewer, client=client)
    shutil.copy(surfaces / "test/fur/00.png", surfaces / "test/fur/01.png")
    with pytest.raises(fd.Error, match=r"other images.*--overwrite"):
        fd.train(surfaces, store, TINY, client=client)
    assert stamps(store) == before

    fd.train(surfaces, store, fewer, overwrite=True, client=client)
    fd.train(surfaces, tmp_path / "fresh", fewer, client=client)
    assert_same_results(store, tmp_path / "fresh")
    reused = "channels/cca/encoded/vectors/c.0.0"
    assert stamps(store)[reused] == before[reused]


def test_verify_finds_damage_and_a_rerun_repairs_it(trained, data, tmp_path, client):
    store = shutil.copytree(trained, tmp_path / "s.zarr")
    assert run("info", store, "--verify").returncode == 0
    (store / "channels/cca/encoded/vectors/c.1.0").unlink()
    flipped = store / "channels/pca/codebook/means/c.0.0"
    flipped.write_bytes(flipped.read_bytes()[::-1])
    done = run("info", store, "--verify")
    assert done.returncode == 1
    assert "vectors/c.1.0 is missing" in done.stdout
    assert "means/c.0.0 is damaged" in done.stdout
    fd.train(data / "surfaces", store, TINY, client=client)
    assert_same_results(store, trained)
