"""The rule for outputs, through the commands."""

import shutil
from pathlib import Path

import pytest
from support import TINY, stamps

import fgvc_dask as fd


@pytest.fixture(autouse=True)
def in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(cause, command, *arguments, **options):
    """Nothing is written or changed, not even a new store."""
    before = stamps(Path.cwd())
    with pytest.raises(fd.Error, match=cause):
        command(*arguments, **options)
    assert stamps(Path.cwd()) == before


def test_predictions_replace_no_labels_list_or_store(trained, surfaces):
    shutil.copytree(trained, "m.zarr")
    Path("labels.csv").write_text("path,label\nsurfaces/test/moon/00.png,moon\n")
    Path("link").symlink_to(Path.cwd())
    refused("--overwrite", fd.predict, "m.zarr", "surfaces/test", "labels.csv")
    refused("inputs", fd.predict, "m.zarr", "labels.csv", "link/labels.csv", overwrite=True)
    refused(
        "inside the store", fd.predict, "m.zarr", "surfaces", "m.zarr/zarr.json", overwrite=True
    )
    refused("inside the store", fd.predict, "m.zarr", "surfaces", heatmaps="m.zarr/maps")


def test_predictions_become_the_users_once_mended_or_trained_on(trained, surfaces, client):
    for name in ("mended.csv", "mended.csv", "learned.csv"):
        fd.predict(trained, "surfaces/test", name)
    Path("mended.csv").write_text(Path("mended.csv").read_text().replace(",moon,", ",brick,"))
    refused("was changed", fd.predict, trained, "surfaces/test", "mended.csv")
    fd.train("learned.csv", "again.zarr", TINY, client=client)
    refused("--overwrite", fd.predict, trained, "surfaces/test", "learned.csv")


def test_heat_maps_among_the_images_are_no_images_and_do_not_linger(trained, surfaces):
    (surfaces / "test/moon/00.png").rename(surfaces / f"test/moon/{'é' * 125}x.png")
    first = fd.predict(trained, "surfaces/test", heatmaps="surfaces/test")
    assert len([*surfaces.rglob("*.heatmap.png")]) == len(first) == 18
    (surfaces / "test/brick/00.png").unlink()
    assert fd.predict(trained, "surfaces/test", heatmaps="surfaces/test") == first[1:]
    assert len([*surfaces.rglob("*.heatmap.png")]) == 17
    assert fd.evaluate(trained, "surfaces/test")["images"] == 17


def test_a_report_replaces_only_a_report(segmented):
    Path("index.html").write_text("<h1>My site</h1>")
    refused("--overwrite", fd.report, segmented, "index.html")
    refused("inside the store", fd.report, segmented, segmented / "a.html", overwrite=True)
    fd.report(segmented, "index.html", overwrite=True)
    fd.report(segmented, "index.html")
    fd.report(segmented, shutil.copy("index.html", "copy.html"))


def test_no_store_is_made_inside_another(trained, surfaces, client):
    shutil.copytree(trained, "m.zarr")
    refused("inside the store", fd.train, "surfaces", "m.zarr/new", TINY, client=client)
    refused("is an input", fd.encode, "m.zarr", "surfaces", "m.zarr", overwrite=True, client=client)
