"""A recipe on iCoseg's untuned half: its masks, their quality, examples, and new images.

    python benchmarks/cosegmentation.py ICOSEG OUTPUT_FOLDER RECIPE

Examples are each group's first three masks, and are not scored. For `segment`, every third image is
kept out of a second fit. OUTPUT_FOLDER/RECIPE.zarr is left for benchmarks/noise.py.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import fgvc_dask as fd

HERE = {"workers": 1}


def link(paths, root, folder):
    for path in paths:
        place = folder / path.relative_to(root)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(path.absolute())
    return folder


def mean_by_group(overlaps, labels, chosen=True):
    return 100 * np.mean([overlaps[(labels == name) & chosen].mean() for name in np.unique(labels)])


def main(icoseg, folder, recipe):
    images, truth = Path(icoseg, "images"), Path(icoseg, "ground_truth")
    store, work = Path(folder, f"{recipe}.zarr"), Path(folder, recipe)
    shutil.rmtree(work, ignore_errors=True)
    groups = {group.name: sorted(group.iterdir()) for group in sorted(images.iterdir())[1::2]}
    untuned = link([path for paths in groups.values() for path in paths], images, work / "all")

    whole = fd.coseg(untuned, store, recipe, truth=truth, overwrite=True, **HERE)
    overlaps, labels = whole["scores/J"][:], whole.images.label
    print({name: round(whole.metrics[name], 4) for name in ("P", "J", "boundary_IoU", "rejected")})
    print(f"quality's rank correlation: {spearmanr(whole['masks/quality'][:], overlaps)[0]:.2f}")
    places = np.concatenate([np.arange(len(paths)) for paths in groups.values()])

    copy = shutil.copytree(store, work / "copy.zarr")  # so that no image is described again
    masks = [truth / name / f"{p.stem}.png" for name, paths in groups.items() for p in paths[:3]]
    examples = link(masks, truth, work / "examples")
    taught = fd.coseg(untuned, copy, recipe, examples=examples, truth=truth, **HERE)["scores/J"][:]
    before, after = (mean_by_group(j, labels, places >= 3) for j in (overlaps, taught))
    print(f"J of the other images: {before:.1f} unaided, {after:.1f} with three examples")

    fitted = [p for paths in groups.values() for i, p in enumerate(paths) if i % 3 != 2]
    fd.coseg(link(fitted, images, work / "fitted"), copy, recipe, overwrite=True, **HERE)
    applied = [
        fd.segment(copy, paths[2::3], group=name, truth=truth / name).metrics["J"]
        for name, paths in groups.items()
    ]
    inside = mean_by_group(overlaps, labels, places % 3 == 2)
    print(f"J of every third image: {inside:.1f} in its group, {100 * np.mean(applied):.1f} as new")


if __name__ == "__main__":
    main(*sys.argv[1:])
