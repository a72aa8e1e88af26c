"""How a job's cost grows with its images and classes, and falls with its workers.

python benchmarks/scale.py [images COUNT... | classes | workers]
"""

import sys
import tempfile
from pathlib import Path

import commands
import numpy as np
from PIL import Image
from skimage import data
from timing import timed

import fgvc_dask as fd
from fgvc_dask.models.classifier import Classifier
from fgvc_dask.pipelines.classification.memory import memory_needed
from fgvc_dask.pipelines.classification.pixels import load_pixels
from fgvc_dask.pipelines.cluster.session import open_cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.threads import single_threaded
from fgvc_dask.recipes import classification

CUB = 11_788
SMALL = """
descriptors.sift = { kind = "sift", pixels = 1024 }
channels = [{name="cca", descriptor="sift", projection="cca", dimensions=16, components=16}]
"""


def write_tiles(folder, count, side, classes=20):
    """A tile's class is the part of a photograph that it comes from."""
    rng, photograph = np.random.default_rng(0), data.stereo_motorcycle()[0]
    for number in range(count):
        (place := folder / str(number % classes)).mkdir(parents=True, exist_ok=True)
        top, left = rng.integers(0, 100, 2) + np.multiply(divmod(number % 20, 5), 80)
        tile = photograph[top : top + side, left : left + side] // 2 + rng.integers(
            32, size=3, dtype=np.uint8
        )
        Image.fromarray(tile).save(place / f"{number}.jpg")
    return folder


def more_images(scratch, *counts):
    (scratch / "small.toml").write_text(SMALL)
    for count in map(int, counts or (CUB, 10 * CUB)):
        images, store = write_tiles(scratch / str(count), count, 32), scratch / f"{count}.zarr"
        command = "train", images, store, "--recipe", scratch / "small.toml", "--workers=2"
        cost, files = commands.run(*command), sum(path.is_file() for path in store.rglob("*"))
        print(f"{count:,} images: {cost}; {files:,} files", flush=True)
        print(f"  again: {commands.run(*command).seconds:.1f} s", flush=True)


def more_classes(scratch, classes=2000, each=6):
    """`default`'s channels, on views so small that the classifiers are most of the work."""
    recipe = classification.load("default")
    views = [f"descriptors.{name} = {{ pixels = 4096, scales = [1.0] }}" for name in recipe.used]
    (scratch / "small.toml").write_text("\n".join(['base = "default"', *views]))
    images = write_tiles(scratch / "tiles", classes * each, 48, classes)
    cost = commands.run("train", images, scratch / "s", "--recipe", scratch / "small.toml")
    print(f"{classes:,} classes: {cost}; sized at {memory_needed(recipe, classes * each, classes)}")


def more_workers(scratch):
    scheduler_overhead()
    images, steps = write_tiles(scratch / "tiles", 800, 150), {}
    for workers in (1, 2):
        store = scratch / f"{workers}.zarr"
        steps[workers] = commands.run(
            "train", images, store, "--recipe=paper", f"--workers={workers}"
        ).steps
    for step in ("Extracting descriptors", "Encoding images"):
        print(f"{step}: {steps[1][step] / steps[2][step]:.2f} times as fast on two workers")

    result = fd.open(store)
    classifier = Classifier.load(result.store)

    def plain_loop():
        for image in result.images:
            rgb = load_pixels(image, classifier.recipe.enough_pixels)
            classifier.vectors(classifier.describer.scene(rgb), classifier.channels)

    with single_threaded():
        plain = min(timed(plain_loop) for _ in range(2))
    cost = commands.run("encode", store, images, "--output", scratch / "vectors", "--workers=1")
    print(f"Encoding: {plain:.1f} s in a plain loop, {cost.steps['Encoding images']} s as a job")


def scheduler_overhead():
    with open_cluster({"workers": 2}) as cluster:
        seconds = timed(lambda: cluster.map("", Call(abs), range(4000)))
    print(f"A block that does nothing: {seconds / 4:.2f} ms")


if __name__ == "__main__":
    parts = {"images": more_images, "classes": more_classes, "workers": more_workers}
    for part, *arguments in [sys.argv[1:]] if sys.argv[1:] else zip(parts):
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder), *arguments)
