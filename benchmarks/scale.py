"""How a job's cost grows with its images and falls with its workers, and what Dask and Zarr take.

python benchmarks/scale.py
"""

import tempfile
from pathlib import Path

import commands
import numpy as np
from PIL import Image
from skimage import data
from timing import timed

import fgvc_dask as fd
from fgvc_dask.pipelines.classification.features import Scene
from fgvc_dask.pipelines.classification.model import Model
from fgvc_dask.pipelines.cluster.session import open_cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.threads import single_threaded

CUB = 11_788
SMALL = """
descriptors.sift = { kind = "sift", pixels = 1024 }
channels = [{name="cca", descriptor="sift", projection="cca", dimensions=16, components=16}]
"""


def write_tiles(folder, count, side):
    """Twenty classes: a tile's class is the part of a photograph that it comes from."""
    rng, photograph = np.random.default_rng(0), data.stereo_motorcycle()[0]
    for number in range(count):
        (place := folder / str(number % 20)).mkdir(parents=True, exist_ok=True)
        top, left = rng.integers(0, 100, 2) + np.multiply(divmod(number % 20, 5), 80)
        tile = photograph[top : top + side, left : left + side] // 2 + rng.integers(
            32, size=3, dtype=np.uint8
        )
        Image.fromarray(tile).save(place / f"{number}.jpg")
    return folder


def more_images(scratch):
    (scratch / "small.toml").write_text(SMALL)
    for count in (CUB, 10 * CUB):
        images, store = write_tiles(scratch / str(count), count, 32), scratch / f"{count}.zarr"
        command = "train", images, store, "--recipe", scratch / "small.toml", "--workers=2"
        cost, files = commands.run(*command), sum(path.is_file() for path in store.rglob("*"))
        print(f"{count:,} images: {cost}; {files:,} files", flush=True)
        print(f"  again: {commands.run(*command).seconds:.1f} s", flush=True)


def more_workers(scratch):
    images, steps = write_tiles(scratch / "tiles", 800, 150), {}
    for workers in (1, 2):
        store = scratch / f"{workers}.zarr"
        steps[workers] = commands.run(
            "train", images, store, "--recipe=paper", f"--workers={workers}"
        ).steps
    for step in ("Extracting descriptors", "Encoding images"):
        print(f"{step}: {steps[1][step] / steps[2][step]:.2f} times as fast on two workers")

    result = fd.open(store)
    model = Model.of(result.store)

    def plain_loop():
        for image in result.images:
            model.vectors(next(model.describe([Scene.load(image, model.recipe)])))

    with single_threaded():
        plain = min(timed(plain_loop) for _ in range(2))
    cost = commands.run("encode", store, images, "--output", scratch / "vectors", "--workers=1")
    print(f"Encoding: {plain:.1f} s in a plain loop, {cost.steps['Encoding images']} s as a job")


def scheduler_overhead():
    with open_cluster({"workers": 2}) as cluster:
        seconds = timed(lambda: cluster.map("", Call(abs), range(4000)))
    print(f"A block that does nothing: {seconds / 4:.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scheduler_overhead()
        more_workers(Path(folder))
        more_images(Path(folder))
