"""Both of Tsuda and Nakayama's tables on CUB-200-2011, with and without boxes.

    python jobs/classification_tables.py CUB_200_2011 OUTPUT_FOLDER

Set DASK_SCHEDULER_ADDRESS to run it on a cluster. Run it again to resume.
"""

import sys

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import fgvc_dask as fd

BETAS = {16: 0.01, 32: 0.005, 64: 0.01}  # the paper's, for each number of dimensions
ROWS = ["pca", "cca", "pcca", "pca + cca", "pca + pcca", "cca + pcca", "pca + cca + pcca"]


def channel_name(projection, dimensions):
    """A name seeds its codebook, so those of the `paper` recipe are kept."""
    return projection if dimensions == 64 else f"{projection}-{dimensions}"


def table(result):
    """The accuracy of each row's product of probabilities, at each number of dimensions."""
    names = list(result["fusion/name"][:])
    scored = (result["images/split"][:] == "test") & (result["images/error"][:] == "")
    truth = result["labels/label"][:][scored]
    log_p = np.log(result["results/channel_probabilities"][:][scored] + 1e-37)
    for row in ROWS:
        cells = []
        for dimensions in BETAS:
            fused = [names.index(channel_name(p, dimensions)) for p in row.split(" + ")]
            predicted = log_p[:, fused].sum(axis=1).argmax(axis=1)
            cells.append(f"{100 * balanced_accuracy_score(truth, predicted):.2f}")
        yield f"| {row.upper()} | {' | '.join(cells)} |"


def main(dataset, folder):
    channels = [
        {
            "name": channel_name(p, d),
            "descriptor": "sift",
            "projection": p,
            "dimensions": d,
            "beta": beta,
        }
        for p in ROWS[:3]
        for d, beta in BETAS.items()
    ]
    for name, boxes in (("boxes", True), ("whole", False)):
        recipe = {"base": "paper", "channels": channels}
        result = fd.train(dataset, f"{folder}/{name}.zarr", recipe, boxes=boxes, overwrite=True)
        print(
            f"| {name} | d = 16 | 32 | 64 |",
            "| --- " * 4 + "|",
            *table(result),
            "",
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
