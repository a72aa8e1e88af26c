"""A turn of the loop: update after 6 mended labels and 10 new images, audit, export and predict.

    python benchmarks/loop.py STORE DATASET

STORE was trained on DATASET, and is left as it is. A copy is first put back to before the change.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import commands
import lists
import numpy as np
from timing import timed

import fgvc_dask as fd
from fgvc_dask.storage.datasets import read_dataset

ONE_PREDICTION = "import sys, fgvc_dask as fd; fd.open(sys.argv[1]).predict(sys.argv[2])"


def write_earlier_list(dataset, path):
    images = read_dataset(dataset)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(images.split == "train"))
    images.label[chosen[:6]] = images.label[chosen[-6:]]
    images = images.take(np.delete(np.arange(len(images)), chosen[6:16]))
    lists.write(path, zip(images.path, images.label, images.split, strict=True))


def main(trained, dataset):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        store, model = shutil.copytree(trained, scratch / "store"), scratch / "model.zip"
        write_earlier_list(dataset, scratch / "earlier.csv")
        commands.run("update", scratch / "earlier.csv", store, "--workers=2")
        cost = commands.run("update", dataset, store, "--workers=2", "--json")
        summary, fresh = json.loads(cost.printed), fd.open(trained).metrics["accuracy"]
        print(f"update: {cost.seconds:.1f} s {cost.steps} {summary['changes']}")
        print(f"  accuracy {summary['accuracy']:.1%}; as trained {fresh:.1%}")
        for command in (["audit", store], ["report", store], ["export", store, "--output", model]):
            print(f"{command[0]}: {commands.run(*command).seconds:.1f} s")
        print(f"  {model.stat().st_size / 1e6:.1f} MB")
        cold = [sys.executable, "-c", ONE_PREDICTION, model, fd.open(store).images.path[0]]
        seconds = min(timed(lambda: subprocess.run(cold, check=True)) for _ in range(3))
        print(f"fd.open and one prediction, from a cold process: {seconds:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
