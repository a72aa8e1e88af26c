"""Both of Tamanaha and Nakayama's tables on iCoseg, with J beside P, and the other recipes.

    python jobs/cosegmentation_tables.py ICOSEG OUTPUT_FOLDER [ROW...]

ICOSEG holds images/ and ground_truth/. Set DASK_SCHEDULER_ADDRESS to run it on a cluster. The
rows `exact` and `deep` are slow, and run only if they are named.
"""

import sys

import numpy as np

import fgvc_dask as fd

ROWS = {
    "background": {"base": "paper", "method": "background"},
    "rectangle": {"base": "paper", "method": "rectangle"},
    "local": {"base": "paper", "method": "local"},
    "paper": "paper",
    "gap": {"base": "paper", "pairs": {"threshold": "gap"}},
    "otsu": {"base": "paper", "pairs": {"threshold": "otsu"}},
    "exact": {"base": "paper", "pairs": {"matching": "exact"}},
    "default": "default",
    "deep": "deep",
}


def main(icoseg, folder, *rows):
    print("| | P | J | untuned P | untuned J | rejected |", "| --- " * 6 + "|", sep="\n")
    for row in rows or [row for row in ROWS if row not in ("exact", "deep")]:
        images, truth = f"{icoseg}/images", f"{icoseg}/ground_truth"
        metrics = fd.coseg(
            images, f"{folder}/{row}.zarr", ROWS[row], truth=truth, overwrite=True
        ).metrics
        groups = 100 * np.array([(g["P"], g["J"]) for _, g in sorted(metrics["by_group"].items())])
        cells = [f"{mean:.1f}" for half in (groups, groups[1::2]) for mean in half.mean(axis=0)]
        print(f"| {row} | {' | '.join(cells)} | {metrics['rejected']} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
