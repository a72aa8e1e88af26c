"""Whole jobs, through the command line and through Python, on two workers."""

import csv
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import commands
import numpy as np
import stages
from PIL import Image
from timing import Row, timed

import fgvc_dask as fd
from fgvc_dask.storage.datasets import read_dataset

PEER = [sys.executable, Path(__file__).with_name("peer_pipeline.py")]


def birds(places, classes, splits):
    """A list of CUB's training images, with each class's split as given."""
    training = [image for image in read_dataset(places.cub) if image.split == "train"]
    groups = [list(g) for _, g in itertools.groupby(training, lambda image: image.label)]
    rows = [(i.path, i.label, s) for g in groups[:classes] for i, s in zip(g, splits, strict=False)]
    with (listing := places.scratch / f"{classes}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    return listing, f"{len(rows):,} images, {classes} classes"


def train_and_predict(places):
    small = ["train"] * 16 + ["val"] * 4 + ["test"] * 10
    for classes, splits in ((2, small), (200, ["train"] * 3 + ["val", "test"])):
        yield from _train_and_predict(places, *birds(places, classes, splits))


def _train_and_predict(places, listing, case):
    store, model, printed = listing.with_suffix(".zarr"), listing.with_suffix(".peer"), []

    def peer(*arguments):
        seconds = timed(lambda: printed.append(subprocess.check_output([*PEER, *arguments])))
        return {"VLFeat and scikits": seconds}

    ours = commands.run("train", listing, store, "--recipe=paper", "--workers=2", "--json")
    theirs = peer("train", listing, model)
    note = f"accuracy {json.loads(ours.printed)['accuracy']:.1%}; peer {float(printed[0]):.1%}"
    yield Row("`train`", case, ours.seconds, theirs, note)
    theirs = peer("predict", model, listing)
    yield Row("`predict`", case, commands.run("predict", store, listing).seconds, theirs)
    yield Row("`fd.predict`", case, timed(lambda: fd.predict(store, listing)), theirs)

    result = fd.open(store)
    x, y = np.float32(result["channels/pca/encoded/vectors"]), result["labels/label"][:]
    yield stages.regression(case, x, y, result["images/split"][:] == "test")


def coseg(places):
    """Groups of iCoseg's largest set, with each image made distinct by a crop."""
    paths = max((sorted(g.iterdir()) for g in (places.icoseg / "images").iterdir()), key=len)
    for count in (2, 100, 500, 1000):
        (folder := places.scratch / f"group-{count}").mkdir()
        for number, path in zip(range(count), itertools.cycle(paths)):
            image, cut = Image.open(path), number // len(paths)
            image.crop((cut, 0, image.width, image.height)).save(folder / f"{number}.jpg")
        cost = commands.run("coseg", folder, f"{folder}.zarr", "--workers=2")
        note = f"{cost.worker_gb:.2f} GB a worker"
        yield Row("`coseg`", f"a group of {count:,}", cost.seconds, {}, note)


def starting(places):
    """What a user waits for besides the work."""
    listing, _ = birds(places, 3, ["train"] * 4)
    image, store = listing.read_text().splitlines()[1].split(",")[0], places.scratch / "start.zarr"
    fd.train(listing, store, "paper")
    for title, arguments in {
        "`--help`": ["--help"],
        "`predict`, one image": ["predict", store, image],
    }.items():
        yield Row(
            title, "a cold process", min(commands.run(*arguments).seconds for _ in range(3)), {}
        )
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(places.scratch / "numba")}
    for case in ("compiling", "compiled"):
        cost = commands.run("demo", places.scratch / case, env=empty_cache)
        yield Row("`demo`", case, cost.seconds, {})
