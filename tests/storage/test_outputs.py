import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fgvc_dask.errors import Error
from fgvc_dask.storage import files
from fgvc_dask.storage.output_files import disown
from fgvc_dask.storage.output_pictures import CUTOUTS, MASKS, are_outputs
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.picture_names import heat_map_names, mask_names

PIXELS = np.eye(8, dtype=np.uint8) * 255


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cups/0.png", "cups/1.png", "cups/tall/2.png", "jugs/7.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), "red").save(name)
    Path("m.zarr/masks").mkdir(parents=True)
    Path("m.zarr/zarr.json").write_text('{"attributes": {"format": "fgvc-dask"}}')
    Path("list.csv").write_text("path\ncups/0.png\n")


def found(folder):
    return sorted(path.as_posix() for path in Path(folder).absolute().rglob("*.png"))


def listing(folder):
    paths = found(folder)
    ours = are_outputs(files.absolute(folder), paths)
    return [os.path.relpath(path, folder) for path in np.array(paths)[~ours]]


def plan(target, images="cups", kind=MASKS, overwrite=False):
    names = listing(images)
    paths = [files.absolute(f"{images}/{name}") for name in names]
    outputs = Outputs([images], paths, overwrite=overwrite)
    return outputs.pictures(target, kind, mask_names(names, paths))


def fill(folder):
    with folder.filling():
        for row in range(len(folder.names)):
            folder[row].write(PIXELS)


def write(target, content=b"a", kind="predictions", overwrite=False):
    outputs = Outputs(["list.csv", "cups"], found("cups"), overwrite=overwrite)
    outputs.file(target, kind).write(content)


@pytest.mark.parametrize("target", ["list.csv", "cups/0.png", "via/0.png", "soft", "hard"])
def test_a_file_never_replaces_an_input(target):
    Path("via").symlink_to("cups")
    Path("soft").symlink_to("list.csv")
    Path("hard").hardlink_to("cups/1.png")
    with pytest.raises(Error, match="one of the inputs"):
        write(target, overwrite=True)


@pytest.mark.parametrize("target", ["m.zarr/zarr.json", "m.zarr/new/a.csv", "via/a", "soft"])
def test_nothing_lands_in_a_store(target):
    Path("via").symlink_to("m.zarr/masks")
    Path("soft").symlink_to("m.zarr/new.csv")
    for attempt in (write, plan, lambda place, **_: Outputs([]).store(place)):
        with pytest.raises(Error, match="inside the store"):
            attempt(target, overwrite=True)


def test_a_store_to_be_made_takes_no_output_and_replaces_no_input():
    outputs = Outputs(["m.zarr"], found("cups"), overwrite=True)
    outputs.store("new.zarr")
    with pytest.raises(Error, match="inside the store"):
        outputs.file("new.zarr/a.csv", "verdicts")
    with pytest.raises(Error, match="Two outputs"):
        outputs.file("new.zarr", "verdicts")
    Path("alias").symlink_to("m.zarr")
    for place in ("m.zarr", "alias", "cups"):
        with pytest.raises(Error, match="is an input, or holds one"):
            outputs.store(place)


def test_a_file_is_replaced_only_while_it_is_the_commands_own():
    write("p.csv", b"first")
    write("p.csv", b"second")
    with pytest.raises(Error, match="not this command's"):
        write("p.csv", kind="audit")
    Path("p.csv").write_text("mended")
    with pytest.raises(Error, match="was changed"):
        write("p.csv")
    write("p.csv", b"third", overwrite=True)
    write("p.csv", b"fourth")
    disown("p.csv")
    with pytest.raises(Error, match="--overwrite"):
        write("p.csv")
    assert Path("p.csv").read_text() == "fourth"


def test_a_file_that_is_saved_during_the_work_is_kept():
    output, folder = Outputs([]).file("p.csv", "predictions"), plan("m")
    Path("p.csv").write_text("mine")
    shutil.copytree("cups", "m")
    for attempt in (lambda: output.write(b"a"), lambda: fill(folder)):
        with pytest.raises(Error, match="--overwrite"):
            attempt()


@pytest.mark.parametrize(
    ("target", "cause"),
    [("jugs", "is a folder"), ("list.csv/a", "not a folder"), ("x" * 256, "too long")],
)
def test_a_path_that_cannot_be_written_is_refused_at_once(target, cause):
    with pytest.raises(Error, match=cause):
        Outputs([], overwrite=True).file(target, "predictions")


def test_a_mended_mask_and_anothers_files_are_kept():
    fill(plan("m"))
    fill(plan("m"))
    np.testing.assert_array_equal(Image.open("m/tall/2.png"), PIXELS)
    with pytest.raises(Error, match="not this command's"):
        plan("m", kind=CUTOUTS)
    Image.fromarray(255 - PIXELS).save("m/1.png")
    with pytest.raises(Error, match=r"m/1\.png was changed"):
        plan("m")
    fill(plan("m", overwrite=True))
    fill(plan("m"))


def test_masks_stay_out_of_the_images_folders():
    Path("pick").mkdir()
    Path("pick/0.png").symlink_to("../cups/0.png")
    for target, images in (("cups", "cups"), ("cups/tall", "cups"), ("cups", "pick")):
        with pytest.raises(Error, match="inputs"):
            plan(target, images, overwrite=True)
    fill(plan("."))
    assert Path("0.png").exists()


def test_a_run_that_stopped_half_way_can_be_repeated():
    folder = plan("m")
    with pytest.raises(KeyboardInterrupt), folder.filling():
        folder[0].write(PIXELS)
        raise KeyboardInterrupt
    fill(plan("m"))
    assert len(found("m")) == 3


def test_only_our_unchanged_pictures_of_lost_images_are_deleted(tmp_path, monkeypatch):
    fill(plan("m"))
    fill(plan("m", "jugs"))
    Image.fromarray(255 - PIXELS).save("m/1.png")
    shutil.copy("m/0.png", "m/favourite.png")
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved")))
    shutil.rmtree("cups/tall")
    Path("cups/1.png").unlink()
    fill(plan("m", overwrite=True))
    assert sorted(path.name for path in Path("m").glob("[!.]*")) == [
        "0.png", "1.png", "7.png", "favourite.png",
    ]  # fmt: skip


def test_our_pictures_are_not_listed_as_images_unless_they_are_meant():
    images = listing("cups")
    fill(plan("cups/masks"))
    fill(plan("cut/train", kind=CUTOUTS))
    paths = [files.absolute(f"cups/{name}") for name in images]
    fill(Outputs(["cups"], paths).heat_maps("cups", images))
    Image.fromarray(255 - PIXELS).save("cups/masks/1.png")
    assert len(found("cups")) == 9
    assert listing("cups") == listing("cut/train") == images
    assert len(listing("cut")) == 3


def test_a_bucket_follows_the_same_rule(tmp_path):
    bucket = f"memory://{tmp_path.name}"
    for _ in range(2):
        fill(plan(f"{bucket}/m"))
        write(f"{bucket}/p.csv")
    files.write(f"{bucket}/m/0.png", b"mended")
    with pytest.raises(Error, match="was changed"):
        plan(f"{bucket}/m")


def test_any_names_give_different_files_inside_the_folder(rng):
    parts = ["..", ".", "a", "A", "a.jpg", "a.png", "é" * 127, "é" * 126 + "x", "", "C:"]
    for _ in range(200):
        names = ["/".join(rng.choice(parts, rng.integers(1, 4))) for _ in range(6)]
        paths = [files.absolute(f"/data/{name}") for name in names]
        for made in (mask_names(names, paths), heat_map_names(paths)):
            assert len({name.lower() for name in made}) == len(names)
            for part in "/".join(made).split("/"):
                assert part not in ("", ".", "..")
                assert len(part.encode()) <= 255


def test_names_follow_the_images():
    paths = ["/d/a/1.jpg", "/d/a/1.png", "/d/ab/1.jpg"]
    assert heat_map_names(paths) == ["a/1.heatmap.png", "a/1.heatmap.2.png", "ab/1.heatmap.png"]
    assert mask_names(paths, paths) == ["a/1.jpg.png", "a/1.png.png", "ab/1.png"]
    assert mask_names(["x/1.jpg"], paths[:1]) == ["x/1.png"]
