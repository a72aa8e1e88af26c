"""Fit the small network that finds a picture's object. It needs torch, and seven minutes.

python fitting/object_finder.py PASCAL ICOSEG BUTTERFLIES fgvc_dask/methods/object_finder.npy

PASCAL and ICOSEG hold `images/<group>/` and `ground_truth/<group>/`; BUTTERFLIES holds `images` and
`truth`. Only iCoseg's tuning half is read.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import object_pictures as pictures
import torch
from map_network import Network
from torch.nn import functional

from fgvc_dask.methods.cues import SIDE, cues
from fgvc_dask.methods.object_finder import ObjectFinder

EXAMPLES = 26_000
STEPS = 5_000
BATCH = 32
COLLAGES = 0.55  # their share of the examples of objects that are whole
FURNITURE = ("Chair", "Table")  # seldom what a photograph is of


def read(pascal: Path, icoseg: Path, butterflies: Path) -> tuple[list, np.ndarray]:
    """The photographs, and the chance with which each is drawn."""
    sources = [(pascal, "ground_truth", 1, 4), (icoseg, "ground_truth", 2, 2)]
    photographs, chances = [], []
    for root, masks, every, chance in [*sources, (butterflies, "truth", 1, 1)]:
        for group in sorted((root / "images").iterdir())[::every]:
            found = pictures.read_group(group, root / masks / group.name)
            photographs += found
            chances += [0.5 if group.name in FURNITURE else chance] * len(found)
    return photographs, np.divide(chances, sum(chances))


def examples(photographs: list, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    found = (pictures.backdrop(photograph, rng) for photograph in 2 * photographs)
    backdrops = [backdrop for backdrop in found if backdrop is not None]
    inputs, masks = [], []
    for index in rng.choice(len(photographs), EXAMPLES, p=chances):
        photograph = photographs[index]
        if photograph.is_whole and rng.random() < COLLAGES:
            picture = pictures.collage(photograph, backdrops[rng.integers(len(backdrops))], rng)
        else:
            picture = pictures.reframed(photograph, rng)
        rgb, mask = pictures.retouched(*picture, rng)
        inputs.append(cues(rgb).astype(np.float16))
        masks.append(cv2.resize(mask, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    return np.array(inputs), np.array(masks)


def fit(inputs: np.ndarray, masks: np.ndarray) -> Network:
    """Minimise the cross-entropy, less the overlap, which counts a small object as a large one."""
    torch.manual_seed(0)
    network = Network(ObjectFinder.layers).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, STEPS, pct_start=0.15)
    for step in range(STEPS):
        chosen = torch.randint(len(inputs), (BATCH,)).numpy()
        planes, truth = torch.tensor(inputs[chosen]).float(), torch.tensor(masks[chosen]) / 255
        if step % 2:
            planes, truth = planes.flip(2), truth.flip(2)
        odds = network(planes.permute(0, 3, 1, 2))
        both = (odds.sigmoid() * truth).sum((1, 2))
        overlap = both / ((odds.sigmoid() + truth).sum((1, 2)) - both + 1)
        loss = functional.binary_cross_entropy_with_logits(odds, truth) - overlap.mean() / 2
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


if __name__ == "__main__":
    *folders, output = map(Path, sys.argv[1:])
    np.save(output, fit(*examples(*read(*folders))).flattened())
