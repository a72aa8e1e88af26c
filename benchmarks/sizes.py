"""Every command on 12-megapixel photographs and on thumbnails, beside reading and decoding alone.

    python benchmarks/sizes.py CUB_200_2011

Both sets are the same birds, resized. The large ones get a sensor's noise, and so a camera's bytes.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import commands
import cv2
import lists
import numpy as np
from timing import timed

from fgvc_dask.models.cosegmentation.cosegmenter import ENOUGH_PIXELS
from fgvc_dask.recipes import classification
from fgvc_dask.storage.datasets import read_dataset

SIZES = {"12 megapixels": (4000, 3000), "thumbnails": (128, 96)}
CLASSES, EACH = 12, 25
WORKERS = 2
RECIPE = classification.load("default")


def write_birds(cub, folder, size):
    noise = np.random.default_rng(0).normal(0, size[0] / 900, size[::-1]).astype(np.float32)
    noise = cv2.merge([noise] * 3)
    for number, group in enumerate(lists.birds_by_class(cub)[:: 200 // CLASSES][:CLASSES]):
        (place := folder / str(number)).mkdir(parents=True)
        for index, image in enumerate(group[:EACH]):
            pixels = cv2.resize(cv2.imread(image.path), size, interpolation=cv2.INTER_CUBIC)
            cv2.imwrite(place / f"{index}.jpg", cv2.add(pixels, noise, dtype=cv2.CV_8U))
    return folder


def decoding(folder, enough_pixels):
    """Seconds to read and decode every image once, on as many threads as there are workers."""
    images = read_dataset(folder)
    with ThreadPoolExecutor(WORKERS) as pool:
        return timed(lambda: list(pool.map(lambda image: image.load(enough_pixels).width, images)))


def costs(images, work):
    """Each command's title and seconds."""

    def seconds(*arguments):
        return commands.run(*arguments, cwd=work).seconds

    yield "`train`", seconds("train", images, "model")
    yield "`predict`", seconds("predict", "model", images)
    yield "`evaluate`", seconds("evaluate", "model", images)
    yield "`encode`", seconds("encode", "model", images, "--output=vectors")
    yield (
        "reading and decoding for these",
        decoding(images, RECIPE.enough_pixels),
    )
    (images / "0/0.jpg").rename(images / "1/mended.jpg")
    yield "`update`, after a mended label", seconds("update", images, "model")
    yield "`audit`", seconds("audit", "model")
    yield "`export`", seconds("export", "model", "--output=model.zip")
    yield "`info`", seconds("info", "model")
    yield "`report`", seconds("report", "model")
    yield "`coseg`", seconds("coseg", images, "cut")
    yield "`segment`", seconds("segment", "cut", images, "--group=0", "--output=cut.csv")
    yield "reading and decoding for these two", decoding(images, ENOUGH_PIXELS)
    yield "`report` on `coseg`", seconds("report", "cut")
    yield "`coseg` again, for `--masks`", seconds("coseg", images, "cut", "--masks=masks")
    yield "`coseg` again, for `--cutouts`", seconds("coseg", images, "cut", "--cutouts=cutouts")


def main(cub):
    columns = []
    for title, size in SIZES.items():
        with tempfile.TemporaryDirectory() as name:
            images = write_birds(cub, Path(name, "birds"), size)
            total = sum(path.stat().st_size for path in images.rglob("*.jpg"))
            print(f"{title}: {total / CLASSES / EACH / 1e6:.3f} MB a file", flush=True)
            columns.append(dict(costs(images, name)))
    for command in columns[0]:
        print(f"| {command} | {' | '.join(f'{column[command]:.1f} s' for column in columns)} |")


if __name__ == "__main__":
    main(sys.argv[1])
