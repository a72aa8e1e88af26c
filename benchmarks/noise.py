"""How well `coseg` finds images that lack their group's object.

    python benchmarks/noise.py ICOSEG_STORE [CUB_200_2011]

The store is one that `coseg` made of iCoseg's untuned half. Five times over, each group is filled
up to 20% with images of other subjects, and screened. The first 20 photographs of ten of CUB's
species serve as groups whose backgrounds all differ, with strays from the store.
"""

import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import fgvc_dask as fd
from fgvc_dask.methods.segmentation.noise import Screen
from fgvc_dask.models.cosegmentation.cosegmenter import method_of
from fgvc_dask.recipes import cosegmentation

SUBJECTS = "bear|stonehenge|taj|panda|airshow|kite|gymnastics|skating|players|kendo"


def subject(group):
    found = re.search(SUBJECTS, group.lower())
    return found[0] if found else group


def among_strays(method, groups, others):
    """Both arguments have each group's signatures, by its name."""
    rng, weigh = np.random.default_rng(1), method.weights.perceptron("noise")
    lost, found = [], []
    for name in 5 * list(groups):
        own = groups[name]
        unrelated = np.concatenate([s for n, s in others.items() if subject(n) != subject(name)])
        sample = np.concatenate([own, rng.choice(unrelated, round(len(own) / 4), replace=False)])
        rejected = Screen.fit(sample).scores(sample, weigh) < 0.5
        lost += rejected[: len(own)].tolist()
        found += rejected[len(own) :].tolist()
    precision = sum(found) / max(sum(found) + sum(lost), 1)
    return f"precision {precision:.3f}, recall {np.mean(found):.3f}, good lost {np.mean(lost):.3f}"


def species(method, cub):
    folders = sorted(Path(cub, "images").iterdir())
    for folder in folders[:: len(folders) // 10]:
        images = (np.array(Image.open(p).convert("RGB")) for p in sorted(folder.iterdir())[:20])
        yield folder.name, np.array([method.graph_of(rgb)["signature"] for rgb in images])


def main(store, cub=None):
    result = fd.open(store)
    method = method_of(cosegmentation.load(result.recipe))
    signatures, labels = result["graphs/signature"][:], result.images.label
    groups = {name: signatures[labels == name] for name in np.unique(labels)}
    print("iCoseg:", among_strays(method, groups, groups))
    if cub:
        print("CUB:", among_strays(method, dict(species(method, cub)), groups))


if __name__ == "__main__":
    main(*sys.argv[1:])
