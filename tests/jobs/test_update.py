import shutil
import threading

import numpy as np
import pytest
from PIL import Image
from skimage import data as photographs
from support import PLAIN, TINY, assert_same_results, run_json, stamps

import fgvc_dask as fd
from fgvc_dask.models import dense_features
from fgvc_dask.storage import files


@pytest.fixture
def described(monkeypatch):
    """Gains an entry for each image that the `threads` cluster describes."""
    calls, describe = [], dense_features.describe_dense

    def counted(*arguments):
        calls.append(None)
        return describe(*arguments)

    monkeypatch.setattr(dense_features, "describe_dense", counted)
    return calls


def change(surfaces):
    """Remove two images, rename one, relabel one, and add a class of five."""
    (surfaces / "train/brick/00.png").unlink()
    (surfaces / "test/moon/00.png").unlink()
    (surfaces / "train/fur/00.png").rename(surfaces / "train/fur/cat.png")
    (surfaces / "train/grass/00.png").rename(surfaces / "train/gravel/grass.png")
    (surfaces / "train/text").mkdir()
    for number in range(5):
        tile = photographs.text()[number % 2 * 85 :, number * 85 :][:80, :80]
        Image.fromarray(tile).save(surfaces / f"train/text/{number}.png")


def by_picture(result, path):
    return dict(zip(result.images.digest, map(bytes, result[path][:]), strict=True))


def test_update_describes_only_new_pixels_and_matches_a_fresh_train(
    surfaces, tmp_path, threads, described
):
    store, vectors = tmp_path / "s", "channels/pca/encoded/vectors"
    old = by_picture(fd.train(surfaces, store, PLAIN, client=threads), vectors)
    before = stamps(store)
    change(surfaces)
    described.clear()
    result = fd.update(surfaces, store, client=threads)

    assert len(described) == 5
    assert result.metrics["changes"] == {
        "added": 5, "removed": 2, "renamed": 2, "relabelled": 1, "new_classes": 1
    }  # fmt: skip
    assert (result.metrics["images"], result.metrics["train_advised"]) == (69, None)
    new = by_picture(result, vectors)
    assert all(old[digest] == new[digest] for digest in old.keys() & new.keys())
    kept = [path for path, stamp in stamps(store).items() if stamp == before.get(path)]
    assert "channels/pca/codebook/means/c.0.0" in kept
    assert sum(path.startswith(f"{vectors}/c.") for path in kept) >= 6
    assert result.predict(photographs.text()[50:130, 40:120])[0].label == "text"
    assert result.store.damage() == []

    fresh = fd.train(surfaces, tmp_path / "fresh", PLAIN, client=threads)
    held_out = [one.metrics["validation_accuracy"] for one in (result, fresh)]
    assert held_out[0] == pytest.approx(held_out[1], abs=0.1)
    fd.train(surfaces, store, PLAIN, overwrite=True, client=threads)
    assert_same_results(store, tmp_path / "fresh")


def test_overwrite_reuses_all_that_owes_nothing_to_labels(surfaces, tmp_path, threads, described):
    fd.train(surfaces, tmp_path / "s", PLAIN, client=threads)
    (surfaces / "train/grass/00.png").rename(surfaces / "train/gravel/grass.png")
    described.clear()
    fd.train(surfaces, tmp_path / "s", PLAIN, overwrite=True, client=threads)
    assert described == []
    fd.train(surfaces, tmp_path / "fresh", PLAIN, client=threads)
    assert_same_results(tmp_path / "s", tmp_path / "fresh")


def test_images_that_taught_the_axes_are_never_scored_by_them(trained, surfaces, tmp_path, client):
    store = shutil.copytree(trained, tmp_path / "s")
    halves = dict(
        zip(fd.open(store).images.digest, fd.open(store)["labels/fold"][:] % 2, strict=True)
    )
    change(surfaces)
    (surfaces / "train/moon/05.png").rename(surfaces / "test/moon/moved.png")
    printed = run_json("update", surfaces, store, "--scheduler", client.scheduler.address)
    assert printed["scored"] == 17
    assert "1 test images cannot be scored" in printed["train_advised"]
    result = fd.open(store)
    for image, fold in zip(result.images, result["labels/fold"][:], strict=True):
        assert image.split == "test" or fold % 2 == halves.get(image.digest, fold % 2)
    assert result.metrics["accuracy"] > 0.7


def test_update_says_when_a_full_train_would_be_better(data, surfaces, tmp_path, client):
    for path in list(surfaces.glob("train/*/0[3-7].png")):
        path.unlink()
    fd.train(surfaces, tmp_path / "s", PLAIN, client=client)
    advice = fd.update(data / "surfaces", tmp_path / "s", client=client).metrics["train_advised"]
    assert advice == "62% of the training images are newer than the encoders"


@pytest.mark.parametrize("command", ["update", "overwrite"])
def test_at_every_moment_a_reader_gets_one_model_or_the_other(
    surfaces, tmp_path, threads, monkeypatch, command
):
    """Each write is whole, so the states between them are all that a kill can leave."""
    store, picture = tmp_path / "s", photographs.text()[50:130, 40:120]
    for path in list(surfaces.glob("train/*/0[3-7].png")):
        path.unlink()
    old = fd.train(surfaces, store, PLAIN, client=threads).predict(picture)
    change(surfaces)
    answers, stopped = [], {}

    def finish(place):
        if command == "update":
            return fd.update(surfaces, place, client=threads)
        return fd.train(
            surfaces,
            place,
            TINY | {"channels": TINY["channels"][:1]},
            overwrite=True,
            client=threads,
        )

    def watched(change_file):
        def change_and_read(*arguments, **options):
            with lock:
                change_file(*arguments, **options)
                answers.append(fd.open(store).predict(picture))
                is_new = answers[-1] != old
                if answers.count(answers[-1]) == 25:
                    ignored = shutil.ignore_patterns(".lease")
                    stopped[is_new] = shutil.copytree(store, tmp_path / str(is_new), ignore=ignored)

        return change_and_read

    lock = threading.Lock()
    with monkeypatch.context() as patch:
        for name in ("write", "move", "remove"):
            patch.setattr(files, name, watched(getattr(files, name)))
        new = finish(store).predict(picture)
    assert new != old
    assert answers == [old] * answers.count(old) + [new] * answers.count(new)
    assert len(stopped) == 2
    for place in stopped.values():
        assert fd.open(place).store.damage() == []
        assert finish(place).predict(picture) == new
        assert stamps(place).keys() == stamps(store).keys()


def test_a_reader_that_spans_a_replacement_mixes_nothing(trained, surfaces, tmp_path, client):
    store = shutil.copytree(trained, tmp_path / "s")
    opened = fd.open(store)
    change(surfaces)
    updated = fd.update(surfaces, store, client=client)
    with pytest.raises(fd.Error, match="replaced"):
        opened.store.arrays("fusion")
    picture = np.asarray(Image.open(surfaces / "train/text/0.png"))
    assert opened.predict(picture, top=7) == updated.predict(picture, top=7)
