import csv
import shutil
import subprocess
import sys
import zipfile

import pytest
import zarr
from support import run, run_json

import fgvc_dask as fd


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return fd.export(trained, tmp_path_factory.mktemp("export") / "model.zip")


def test_the_file_gives_what_the_store_gives(trained, exported, data, tmp_path, client):
    images = data / "surfaces/test"
    expected = fd.predict(trained, images, top=3)
    assert fd.open(exported).predict(images, top=3) == expected
    assert fd.predict(exported, images, top=3, client=client) == expected
    encoded = fd.encode(exported, fd.open(trained).images.path[-2:], tmp_path / "v", client=client)
    path = "channels/cca/encoded/vectors"
    assert (encoded[path][:] == fd.open(trained)[path][-2:]).all()
    assert run_json("info", exported, "--verify")["summary"] == fd.open(trained).metrics


def test_the_file_is_zarr_and_holds_nothing_of_the_images(trained, exported, data):
    root = zarr.open_group(zarr.storage.ZipStore(exported), mode="r")
    path = "channels/pca/codebook/means"
    assert (root[path][:] == fd.open(trained)[path][:]).all()
    arrays = [node for _, node in root.members(max_depth=None) if isinstance(node, zarr.Array)]
    assert not [a.path for a in arrays if "image" in " ".join(a.metadata.dimension_names)]
    with zipfile.ZipFile(exported) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert str(data).encode() not in contents
    assert b"00.png" not in contents


def test_a_few_predictions_import_neither_dask_nor_zarr(exported, data):
    script = (
        "import sys, fgvc_dask as fd\n"
        "print(fd.predict(*sys.argv[1:])[0].label, *{'dask', 'zarr', 'sklearn'} & {*sys.modules})"
    )
    image = data / "surfaces/test/moon/00.png"
    done = subprocess.run([sys.executable, "-c", script, exported, image], capture_output=True)
    assert done.stdout.split() == [b"moon"], done.stderr


def test_a_damaged_file_is_named(exported, tmp_path):
    whole = shutil.copy(exported, tmp_path / "m.zip").read_bytes()
    middle = whole.index(b"axes/c.0.0") + 999
    for damaged in (whole[:middle], whole[:middle] + b"flipped" + whole[middle + 7 :], b"text"):
        (tmp_path / "m.zip").write_bytes(damaged)
        with pytest.raises(fd.Error, match="is no model, or is damaged"):
            fd.open(tmp_path / "m.zip")


def test_export_replaces_only_its_own_file(trained, tmp_path):
    for _ in range(2):
        fd.export(trained, tmp_path / "m.zip")
    (tmp_path / "photos.zip").write_text("mine")
    with pytest.raises(fd.Error, match="--overwrite"):
        fd.export(trained, tmp_path / "photos.zip")
    with pytest.raises(fd.Error, match="inside the store"):
        fd.export(trained, trained / "m.zip", overwrite=True)


def test_evaluate_scores_a_test_split_as_train_did(trained, exported, data):
    found, stated = fd.evaluate(exported, data / "surfaces"), fd.open(trained).metrics
    for name in ("accuracy", "interval", "scored", "scored_on"):
        assert found[name] == stated[name]


def test_evaluate_warns_of_files_that_were_trained_on(trained, data, caplog):
    caplog.set_level("WARNING")
    fd.evaluate(trained, data / "surfaces/train")
    assert "48 of these files were trained on" in caplog.text


def test_evaluate_names_confusions_and_what_it_cannot_score(exported, surfaces, tmp_path):
    (surfaces / "test/moon/00.png").rename(surfaces / "test/brick/moon.png")
    (surfaces / "test/fur").rename(surfaces / "test/wool")
    (surfaces / "test/grass").rename(surfaces / "test/Grass")
    (surfaces / "test/moon/empty.png").touch()
    done = run("evaluate", exported, surfaces / "test", "--output", tmp_path / "scores.csv")
    assert "brick: 75.0% of 4" in done.stdout
    assert "brick taken for moon: 1" in done.stdout
    assert "on 15 images" in done.stdout
    assert "3 images are not scored" in done.stderr
    rows = {
        row["path"].split("/test/")[-1]: row
        for row in csv.DictReader((tmp_path / "scores.csv").open())
    }
    assert len(rows) == 19
    assert (rows["brick/moon.png"]["label"], rows["brick/moon.png"]["predicted"]) == (
        "brick",
        "moon",
    )
    assert rows["moon/empty.png"]["error"] == "the file is empty"
