"""Whole jobs, through the command line and through Python, on two workers."""

import csv
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import commands
import lists
import numpy as np
import stages
from PIL import Image
from timing import Row, timed

import fgvc_dask as fd
from fgvc_dask.storage.datasets import read_dataset

PEER = [sys.executable, Path(__file__).with_name("peer_pipeline.py")]


def paper_on_a_thousand(places):
    """Five images of each of the 200 birds. So few test images say little: ten more are scored."""
    groups, splits = lists.birds_by_class(places.cub), ["train"] * 3 + ["val", "test"]
    listing = lists.write(places.scratch / "thousand.csv", lists.dealt(groups, splits))
    further = lists.dealt(groups, [None] * len(splits) + ["test"] * 10)
    further = lists.write(places.scratch / "further.csv", further)
    yield _train("1,000 images", listing)
    yield _predict("1,000 images", listing, listing)
    yield _predict("2,000 further images", listing, further)
    in_python = timed(lambda: fd.predict(_store(listing), listing))
    yield Row("`fd.predict`", "1,000 images", in_python, {})

    result = fd.open(_store(listing))
    x, y = np.float32(result["channels/pca/encoded/vectors"]), result["labels/label"][:]
    yield stages.regression("200 classes", x, y, result["images/split"][:] == "test")


def paper_on_cub(places):
    """A fifth of the training images validate. `predict` is given the test images."""
    learned = lists.dealt(lists.birds_by_class(places.cub), (["train"] * 4 + ["val"]) * 6)
    tested = [(i.path, i.label, i.split) for i in read_dataset(places.cub) if i.split == "test"]
    listing = lists.write(places.scratch / "cub.csv", learned + tested)
    yield _train("all of CUB", listing)
    yield _predict("its test images", listing, lists.write(places.scratch / "test.csv", tested))


def _store(listing):
    return listing.with_suffix(".zarr")


def _peer(*arguments):
    """Its seconds, by its name, and what it prints."""
    printed = []
    seconds = timed(lambda: printed.append(subprocess.check_output([*PEER, *arguments], text=True)))
    return {"VLFeat and scikits": seconds}, printed[0]


def _train(case, listing):
    ours = commands.run("train", listing, _store(listing), "--recipe=paper", "--json")
    theirs, accuracy = _peer("train", listing, listing.with_suffix(".peer"))
    note = f"accuracy {json.loads(ours.printed)['accuracy']:.1%}; peer {float(accuracy):.1%}"
    return Row("`train`", case, ours.seconds, theirs, note)


def _predict(case, trained_on, listing):
    ours = commands.run("predict", _store(trained_on), listing, "--json")
    theirs, printed = _peer("predict", trained_on.with_suffix(".peer"), listing)
    truth = np.array([row["label"] for row in csv.DictReader(listing.read_text().splitlines())])
    labels = [row["label"] for row in json.loads(ours.printed)["predictions"]], printed.split()
    note = "{:,} right; peer {:,}".format(*(np.sum(truth == found) for found in labels))
    return Row("`predict`", case, ours.seconds, theirs, note if listing != trained_on else "")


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
    rows = lists.dealt(lists.birds_by_class(places.cub)[:3], ["train"] * 4)
    listing = lists.write(places.scratch / "start.csv", rows)
    image, store = rows[0][0], places.scratch / "start.zarr"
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
