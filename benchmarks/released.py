"""`default` beside version 0.1's, as whole commands. That version comes from git's history.

    python benchmarks/released.py CUB_200_2011 DATASET...

The first rows are for 40 of CUB's images.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import commands
import lists
from timing import HEADER, Row

from fgvc_dask.storage.datasets import read_dataset

RELEASE = "77294d2"
COMMANDS = "`train`", "`predict`"
ROOT = Path(__file__).parent.parent


def unpack_release(folder):
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "fgvc_dask"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def train_and_predict(code, dataset, scratch):
    """The costs of both, with the package that is in the folder ``code``."""
    place = {"cwd": code, "env": os.environ | {"PYTHONPATH": str(code)}}
    store = Path(tempfile.mkdtemp(dir=scratch), "store")
    rows = [(image.path, image.label, "test") for image in read_dataset(dataset)]
    training = commands.run("train", dataset, store, "--json", **place)
    predicting = commands.run("predict", store, lists.write(scratch / "all.csv", rows), **place)
    return training, predicting


def main(scratch, cub, *datasets):
    codes = ROOT, unpack_release(scratch / "release")
    forty = lists.dealt(lists.birds_by_class(cub)[::50], ["train"] * 8 + ["test"] * 2)
    datasets = lists.write(scratch / "forty.csv", forty), *datasets
    for code in codes:
        train_and_predict(code, datasets[0], scratch)  # compile
    print(HEADER)
    for dataset in datasets:
        ours, theirs = (train_and_predict(code, dataset, scratch) for code in codes)
        scores = [json.loads(training.printed)["accuracy"] for training, _ in (ours, theirs)]
        notes = "accuracy {:.1%}; 0.1 {:.1%}".format(*scores), ""
        for command, now, before, note in zip(COMMANDS, ours, theirs, notes, strict=True):
            row = Row(command, dataset.name, now.seconds, {"0.1": before.seconds}, note)
            print(row, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *(Path(argument).resolve() for argument in sys.argv[1:]))
