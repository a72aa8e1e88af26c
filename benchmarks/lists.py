"""Lists of CUB's training images, for benchmarks that need data sets of a given size."""

import csv
import itertools

from fgvc_dask.storage.datasets import read_dataset


def birds_by_class(cub):
    training = [image for image in read_dataset(cub) if image.split == "train"]
    return [list(group) for _, group in itertools.groupby(training, lambda image: image.label)]


def dealt(groups, splits):
    """Rows for each group's first images, which go to these splits in turn. None skips one."""
    pairs = (pair for group in groups for pair in zip(group, splits, strict=False))
    return [(image.path, image.label, split) for image, split in pairs if split]


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    return path
