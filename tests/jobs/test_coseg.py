import csv
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data as photographs
from support import assert_same_results, results, run_json, stamps

import fgvc_dask as fd


def test_the_cups_are_cut_out_and_the_stray_is_rejected(segmented):
    result = fd.open(segmented)
    assert result.metrics["J"] > 0.9
    assert result["scores/J"][:].mean() == pytest.approx(result.metrics["J"])
    verdicts = zip(result.images, result["verdicts/contains_object"][:], strict=True)
    assert [image.name for image, kept in verdicts if not kept] == ["stray.png"]


def test_the_command_writes_masks_cutouts_and_verdicts(segmented, scenes, tmp_path):
    outputs = ["--masks", "m", "--cutouts", "c", "--output", "v.csv", "--workers", 1]
    assert run_json("coseg", "scenes", "s.zarr", *outputs, cwd=tmp_path)["rejected"] == 1
    unscored = {path: a for path, a in results(segmented).items() if not path.startswith("scores/")}
    assert_same_results(tmp_path / "s.zarr", unscored)
    mask, cutout, image = (
        np.asarray(Image.open(tmp_path / folder / "cup-00.png")) for folder in ("m", "c", "scenes")
    )
    assert set(np.unique(mask)) == {0, 255}
    np.testing.assert_array_equal(cutout[..., 3] > 127, mask > 0)
    opaque = cutout[..., 3] == 255
    np.testing.assert_array_equal(cutout[opaque, :3], image[opaque])
    assert not np.asarray(Image.open(tmp_path / "m/stray.png")).any()
    rows = list(csv.reader((tmp_path / "v.csv").read_text().splitlines()))
    assert rows[0][:5] == ["path", "group", "contains_object", "score", "quality"]
    assert rows[-1][:3] == ["scenes/stray.png", "scenes", "false"]


def test_a_finished_store_exports_from_where_its_images_are_now(
    segmented, scenes, tmp_path, client
):
    store = shutil.copytree(segmented, tmp_path / "s")
    before = stamps(store)
    fd.coseg(scenes, store, output=tmp_path / "v.csv", client=client)
    assert (tmp_path / "v.csv").read_text().splitlines()[1].startswith(f"{scenes}/cup-00.png,")
    assert stamps(store) == before


@pytest.mark.parametrize(
    ("changes", "least"),
    [
        ({}, 0.7),
        ({"pairs": {"matching": "exact", "threshold": "otsu"}}, 0.2),
        ({"pairs": {"threshold": "gap"}}, 0.2),
        ({"method": "local"}, 0.2),
        ({"method": "rectangle"}, 0.7),
        ({"method": "background"}, 0),
    ],
)
def test_the_paper_recipe_and_its_baselines(data, tmp_path, client, changes, least):
    recipe = {"base": "paper", "superpixels": {"count": 60}, "cut": {"iterations": 2}} | changes
    result = fd.coseg(data / "scenes", tmp_path / "s", recipe, truth=data / "truth", client=client)
    assert result.metrics["J"] > least if least else result.metrics["J"] == 1 / 13
    if "method" not in changes:
        pairs = result["alignments/images"][:]
        assert len({frozenset(pair) for pair in pairs}) == len(pairs) == 2 * 13


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_odd_images_cost_no_other_its_mask(data, tmp_path, client, recipe):
    root, cup = tmp_path / "groups", Image.open(data / "scenes/cup-00.png")
    images = {
        "alone/one.png": cup,
        "odd [1]/flat.png": Image.new("RGB", (90, 70), "grey"),
        "odd [1]/dot.png": cup.resize((1, 1)),
        "odd [1]/strip.png": cup.resize((900, 2)),
        "cups/grey.png": cup.convert("L"),
        "cups/large.jpg": cup.resize((6000, 4000)),
        "cups/twin.png": cup,
        "cups/twin.jpg": cup.resize((200, 150)),
    }
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    (root / "cups/empty.png").touch()
    result = fd.coseg(root, tmp_path / "s", recipe, masks=tmp_path / "m", client=client)
    assert result.metrics["left_out"] == 1
    truth = Image.open(data / "truth/cup-00.png")
    for name, image in images.items():
        mask = Image.open(tmp_path / "m" / f"{name if 'twin' in name else name[:-4]}.png")
        assert mask.size == image.size
        if not name.startswith(("odd", "cups/grey")):
            assert np.mean(np.asarray(mask.resize(truth.size, 0)) == truth) > 0.95, name


def test_several_small_objects_of_varied_colour_away_from_the_centre(tmp_path, client, rng):
    cup = Image.fromarray(photographs.coffee()[20:390, 80:480]).resize((70, 64))
    outline = Image.fromarray(np.hypot(*np.ogrid[-1:1:64j, -1:1:70j]) < 1)
    for number in range(10):
        top, left = rng.integers(100, size=2)
        scene = Image.fromarray(photographs.grass()[top:, left:][:240, :320] // np.uint8(2))
        scene, truth = ImageOps.colorize(scene, "darkgreen", "white"), Image.new("1", (320, 240))
        recoloured = Image.merge("RGB", [cup.split()[band] for band in rng.permutation(3)])
        for x in (25, 220):
            place = x + rng.integers(10), rng.integers(20, 150)
            scene.paste(recoloured, place, outline)
            truth.paste(outline, place)
        for folder, image in (("images", scene), ("truth", truth)):
            (tmp_path / folder).mkdir(exist_ok=True)
            image.save(tmp_path / folder / f"{number}.png")
    result = fd.coseg(tmp_path / "images", tmp_path / "s", truth=tmp_path / "truth", client=client)
    assert result.metrics["rejected"] == 0
    assert result.metrics["J"] > 0.8


def test_masks_never_replace_the_images_or_the_truth(scenes, data, tmp_path, client):
    for folders in ({"masks": scenes}, {"cutouts": data / "truth", "truth": data / "truth"}):
        with pytest.raises(fd.Error, match="a folder of their own"):
            fd.coseg(scenes, tmp_path / "s", **folders, client=client)


def test_masks_beside_the_images_are_not_taken_for_a_group(scenes, tmp_path, client):
    for _ in range(2):
        result = fd.coseg(scenes, scenes / "s.zarr", masks=scenes / "masks", client=client)
        assert (result.metrics["images"], result.metrics["groups"]) == (13, 1)
