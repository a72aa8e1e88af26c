"""Teaching a group with examples, and applying it to new images."""

import csv
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image
from support import assert_same_results, run_json

import fgvc_dask as fd
from fgvc_dask.storage.masks import unpack_mask


def stored_masks(result):
    bits = result.store.stage("masks").take(range(len(result.images)), "bits")["bits"]
    return {image.name: unpack_mask(b, image) for image, b in zip(result.images, bits, strict=True)}


def test_a_member_gets_the_same_answer_from_the_store_and_from_its_file(data, segmented, tmp_path):
    result, file = fd.open(segmented), fd.export(segmented, tmp_path / "cups.zip")
    masks = stored_masks(result)
    for model in (segmented, file):
        found = fd.segment(model, data / "scenes", truth=data / "truth")
        assert found.metrics["J"] == result.metrics["J"]
        for one in found:
            np.testing.assert_array_equal(one.mask, masks[one.image.name])
        by_name = sorted(found, key=lambda one: one.image.name)
        np.testing.assert_allclose([one.quality for one in by_name], result["masks/quality"][:])
        np.testing.assert_array_equal([one.box for one in by_name], result["masks/box"][:])
    with zipfile.ZipFile(file) as archive:
        assert {name.split("/")[0] for name in archive.namelist()} == {
            "zarr.json", "groups", "models", "weights",
        }  # fmt: skip
        assert not any(b"scenes/" in archive.read(name) for name in archive.namelist())


def test_the_command_writes_what_coseg_does_and_names_a_bad_file(segmented, scenes, tmp_path):
    (scenes / "broken.png").write_bytes(b"no picture")
    outputs = ["--masks", "m", "--output", "v.csv", "--coco", "c.json"]
    summary = run_json("segment", segmented, "scenes", *outputs, cwd=tmp_path)
    assert summary == {"images": 14, "left_out": 1, "rejected": 1, "group": "scenes"}
    mask = np.asarray(Image.open(tmp_path / "m/cup-03.png")) > 0
    np.testing.assert_array_equal(mask, stored_masks(fd.open(segmented))["cup-03.png"])
    rows = {row["path"]: row for row in csv.DictReader((tmp_path / "v.csv").open())}
    assert int(rows["scenes/cup-03.png"]["width"]) == mask.any(axis=0).sum()
    assert rows["scenes/broken.png"]["quality"] == ""


def test_a_few_images_need_neither_dask_nor_scikit_learn(segmented, data):
    script = (
        f"import sys, fgvc_dask as fd; fd.segment({str(segmented)!r}, sys.argv[1]); "
        "assert not {'dask', 'distributed', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, data / "scenes/cup-00.png"], check=True)


def test_examples_are_kept_exactly_and_change_only_their_own_group(data, tmp_path, client):
    root, store, examples = tmp_path / "groups", tmp_path / "s", tmp_path / "examples"
    for number in range(8):
        folder = root / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(data / f"scenes/cup-0{number}.png", folder)
    before = stored_masks(fd.coseg(root, store, client=client))

    half = np.asarray(Image.open(data / "truth/cup-01.png")) > 0
    half[::7] = False
    (examples / "b").mkdir(parents=True)
    Image.fromarray(half).save(examples / "b/cup-01.png")
    result = fd.coseg(root, store, examples=examples, client=client)
    after = stored_masks(result)
    np.testing.assert_array_equal(after["b/cup-01.png"], half)
    assert (result.metrics["examples"], result["masks/quality"][4]) == (1, 1)
    changed = {name[0] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"b"}
    fd.coseg(root, tmp_path / "fresh", examples=examples, client=client)
    assert_same_results(store, tmp_path / "fresh")

    with pytest.raises(fd.Error, match="pass --examples again"):
        fd.coseg(root, store, client=client)
    with pytest.raises(fd.Error, match="has 2 groups: pass --group with one of 'a', 'b'"):
        fd.segment(store, root / "b")
    found = fd.segment(store, root / "b/cup-03.png", group="b", client=client)
    np.testing.assert_array_equal(found[0].mask, after["b/cup-03.png"])


def test_adding_an_image_to_the_paper_recipe_equals_a_fresh_run(data, tmp_path, client):
    root, recipe = tmp_path / "cups", {"base": "paper", "superpixels": {"count": 30}}
    root.mkdir()
    for number in (1, 2, 3, 4, 5, 6, 0):
        if number == 0:
            fd.coseg(root, tmp_path / "s", recipe, client=client)
        Image.open(data / f"scenes/cup-0{number}.png").reduce(3).save(root / f"{number}.png")
    for store in ("s", "fresh"):
        fd.coseg(root, tmp_path / store, recipe, overwrite=True, client=client)
    assert_same_results(tmp_path / "s", tmp_path / "fresh")
    with pytest.raises(fd.Error, match="leaves no model of a group"):
        fd.segment(tmp_path / "s", root)


def test_only_a_recipe_with_a_network_takes_another(scenes, tmp_path):
    with pytest.raises(fd.Error, match="uses no network"):
        fd.coseg(scenes, tmp_path / "s", model="facebook/dinov2-base")
