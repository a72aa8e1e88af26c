import csv
import itertools
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data as photographs
from support import PLAIN, TINY, assert_same_results, run, stamps

import fgvc_dask as fd
from fgvc_dask.pipelines.classification import regression, splits


def with_channels(**changes):
    return TINY | {"channels": [channel | changes for channel in TINY["channels"]]}


def test_the_surfaces_are_told_apart(trained):
    result = fd.open(trained)
    assert result.metrics["accuracy"] > 0.85
    assert result.metrics["splits"] == {"train": 48, "validation": 0, "holdout": 0, "test": 18}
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


def test_random_labels_score_at_chance_even_where_pcca_leans_on_them(
    data, tmp_path, client, rng, caplog
):
    caplog.set_level("WARNING")
    for number, path in enumerate(rng.permutation(sorted(data.glob("surfaces/*/*/*.png")))):
        (folder := tmp_path / "d" / str(number % 3)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}.png")
    metrics = fd.train(
        tmp_path / "d", tmp_path / "s", with_channels(beta=0.9), client=client
    ).metrics
    assert (metrics["scored_on"], metrics["scored"]) == ("holdout", 66)
    assert max(channel["accuracy"] for channel in metrics["channels"].values()) < 0.55
    assert max(metrics["accuracy"], metrics["validation_accuracy"]) < 0.55
    assert "cannot be told from chance" in caplog.text


def test_copies_stay_together_in_our_folds_and_are_counted_in_the_users_split(
    surfaces, tmp_path, client
):
    for path in list(surfaces.glob("train/*/0[01].png")):
        ImageOps.mirror(Image.open(path)).save(path.with_name(f"{path.stem} copy.jpg"), quality=90)
    ImageOps.scale(Image.open(surfaces / "train/fur/03.png"), 1.5).save(surfaces / "test/fur/x.png")
    result = fd.train(surfaces, tmp_path / "s", PLAIN, client=client)
    fold = dict(zip(result.images.name, result["labels/fold"][:], strict=True))
    copies = [name for name in fold if "copy" in name]
    assert [fold[name] for name in copies] == [fold[f"{name[:-9]}.png"] for name in copies]
    assert result.metrics["test_images_also_trained_on"] == 1


@pytest.mark.parametrize("told_by", ["pixels", "the group column"])
def test_meaningless_labels_on_bursts_score_at_chance(tmp_path, client, told_by):
    rows, shift = [("path", "label", "group")], 0 if told_by == "pixels" else 12
    for scene, frame in itertools.product(range(16), range(3)):
        tile = photographs.gravel()[scene // 4 * 120 :, scene % 4 * 120 + shift * frame :][:80, :80]
        Image.fromarray(tile).save(tmp_path / f"{scene}-{frame}.jpg", quality=80 + 5 * frame)
        rows.append((f"{scene}-{frame}.jpg", "ab"[scene % 2], f"burst {scene}" if shift else ""))
    with (tmp_path / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    result = fd.train(tmp_path / "list.csv", tmp_path / "s", PLAIN, client=client)
    scenes = [name.split("-")[0] for name in result.images.name]
    assert len(set(zip(scenes, result["labels/fold"][:], strict=True))) == 16
    assert result.metrics["scored"] == 48
    assert result.metrics["accuracy"] < 0.75


def test_the_users_validation_images_are_held_out_together(surfaces, tmp_path, client):
    for path in list(surfaces.glob("train/*/0[01].png")):
        (folder := surfaces / "val" / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
    result = fd.train(surfaces, tmp_path / "s", PLAIN, client=client)
    is_validation = result.images.split == "validation"
    np.testing.assert_array_equal(result["labels/fold"][:] == 0, is_validation)
    assert result.metrics["validation_accuracy"] > 0.8


def test_rows_that_are_not_scored_name_no_class(trained):
    result = fd.open(trained)
    unscored = result.images.split != "test"
    assert set(result["results/predicted"][:][unscored]) == {-1}
    assert set(result["results/channel_predicted"][:][unscored].flat) == {-1}
    assert np.isnan(result["results/confidence"][:][unscored]).all()


def test_a_job_that_cannot_fit_is_refused_before_any_image_is_read(tmp_path, client):
    rows = [f"{number}.png,{number % 20_000}" for number in range(40_000)]
    for number in range(len(rows)):
        (tmp_path / f"{number}.png").write_bytes(b"never decoded")
    (tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]))
    recipe = with_channels(dimensions=256, components=1024)
    with pytest.raises(fd.Error, match=r"20,000 classes .* needs about \d+\.\d GB in each worker"):
        fd.train(tmp_path / "list.csv", tmp_path / "s", recipe, client=client)
    (tmp_path / "list.csv").write_text("\n".join(["path,label", *rows[1:], "0.png,another"]))
    with pytest.raises(fd.Error, match="2 to 20,000 classes, and there are 20,001"):
        fd.train(tmp_path / "list.csv", tmp_path / "s", client=client)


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


@pytest.mark.parametrize(
    ("classifier", "longest_direct"),
    [("logistic", 0), ("ridge", 0), ("ridge", 999), ("discriminant", 999)],
)
def test_a_classifier_fitted_by_blocks_agrees(
    data, tmp_path, threads, monkeypatch, classifier, longest_direct
):
    recipe = TINY | {"channels": [TINY["channels"][0] | {"classifier": classifier, "penalty": 0.1}]}
    whole = fd.train(data / "surfaces", tmp_path / "a", recipe, client=threads)
    monkeypatch.setattr(splits, "_TRIAL_IMAGES", 30)
    monkeypatch.setattr(regression, "IN_MEMORY_VALUES", 0)
    monkeypatch.setattr(regression, "_LONGEST_DIRECT", longest_direct)
    monkeypatch.setattr(regression, "_ROWS_PER_LEAF", 10)
    by_blocks = fd.train(data / "surfaces", tmp_path / "b", recipe, client=threads)
    path = "results/channel_probabilities"
    np.testing.assert_allclose(by_blocks[path], whole[path], atol=0.01 if longest_direct else 0.1)
    assert by_blocks["labels/in_trial"][:].sum() == 30
    assert by_blocks.store.damage() == []


def test_images_beyond_the_trial_are_scored_by_its_classifier(data, tmp_path, threads, monkeypatch):
    monkeypatch.setattr(splits, "_TRIAL_IMAGES", 30)
    result = fd.train(data / "surfaces/train", tmp_path / "s", TINY, client=threads)
    assert result.metrics["scored"] > 40
    assert result.metrics["accuracy"] > 0.8


def test_a_finished_store_changes_only_with_overwrite(trained, surfaces, tmp_path, client):
    store = shutil.copytree(trained, tmp_path / "s.zarr")
    before, fewer = stamps(store), TINY | {"channels": TINY["channels"][:2]}
    fd.train(surfaces, store, TINY, client=client)
    with pytest.raises(fd.Error, match=r"another command.*--overwrite"):
        fd.coseg(surfaces / "test", store, client=client)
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
    assert stamps(store).keys() == stamps(tmp_path / "fresh").keys()


def test_verify_finds_damage_and_a_rerun_repairs_it(trained, data, tmp_path, client):
    store = shutil.copytree(trained, tmp_path / "s.zarr")
    assert run("info", store, "--verify").returncode == 0
    (store / "channels/cca/encoded/vectors/c.1.0").unlink()
    flipped = store / "channels/pca/codebook/means/c.0.0"
    flipped.write_bytes(flipped.read_bytes()[::-1])
    (store / "zarr.json").write_bytes(b"")
    done = run("info", store, "--verify")
    assert done.returncode == 1
    assert "vectors/c.1.0 is missing" in done.stdout
    assert "means/c.0.0 is damaged" in done.stdout
    assert "s.zarr/zarr.json is damaged" in done.stdout
    fd.train(data / "surfaces", store, TINY, client=client)
    assert_same_results(store, trained)
