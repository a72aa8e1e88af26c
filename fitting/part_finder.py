"""Fit the small network that finds an object's most telling part. It needs torch, and 15 minutes.

    python fitting/part_finder.py fgvc_dask/methods/part_finder.npy CUB_200_2011 ICOSEG FOLDER...

Its examples are model-labelled: it learns where DINOv2's class token looks, and sees no class. It
reads CUB's training images but for every fourth class, on which it is validated, iCoseg's tuning
half, and each FOLDER: the training images of cars and blood cells, PASCAL, and the butterflies.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from map_network import Network
from torch.nn import functional

from fgvc_dask.methods import views
from fgvc_dask.methods.object_finder import ObjectFinder
from fgvc_dask.methods.part_finder import PartFinder, planes_of
from fgvc_dask.recipes import classification
from fgvc_dask.storage.datasets import read_dataset

TEACHER_SIDE = 168
MAP_SIDE = 16
STEPS = 8_000
BATCH = 32


def list_pictures(cub: Path, icoseg: Path, *folders: Path) -> list[str]:
    birds = [image for image in read_dataset(cub) if image.split == "train"]
    paths = [image.path for image in birds if int(image.label[:3]) % 4 != 2]
    for folder in [*sorted((icoseg / "images").iterdir())[::2], *folders]:
        paths += sorted(str(path) for path in folder.rglob("*") if path.is_file())
    return paths


def examples(paths: list[str]) -> np.ndarray:
    """float16 (n, 5, SIDE, SIDE): the finder's planes, and then the teacher's attention."""
    teacher = classification.load("deep").pinned().networks["whole"].load()
    finder, made = ObjectFinder.shipped(), []
    for path in paths:
        rgb = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        window, weights = views.focus(finder.map(rgb))
        crop = views.crop(rgb, window)
        planes = planes_of(crop, weights)
        attention = teacher.tokens(views.resize(crop, TEACHER_SIDE, TEACHER_SIDE)).attention
        attention = cv2.resize(attention / attention.max(), planes.shape[:2])
        made.append(np.dstack([planes, attention]).astype(np.float16))
    return np.array(made).transpose(0, 3, 1, 2)


def varied(batch: torch.Tensor) -> torch.Tensor:
    """Mirrored, turned, scaled, moved and recoloured, so that nothing is learned by heart."""
    n = len(batch)
    angle = 0.35 * torch.randn(n)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(n, 2, 2)
    turn *= torch.exp(0.1 * torch.randn(n, 2, 1))
    turn[::2, 0] *= -1
    move = torch.cat([turn, 0.06 * torch.randn(n, 2, 1)], 2)
    grid = functional.affine_grid(move, list(batch.shape), align_corners=False)
    batch = functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)
    mixing = torch.eye(3) * torch.exp(0.2 * torch.randn(n, 1, 1)) + 0.07 * torch.randn(n, 3, 3)
    colours = torch.einsum("nij,njyx->niyx", mixing, batch[:, :3]) + 0.25 * torch.randn(n, 1, 1, 1)
    return torch.cat([colours, batch[:, 3:]], 1)


def fit(pictures: np.ndarray) -> Network:
    """Minimise the cross-entropy to the cubed attention on the object, which favours its peak."""
    torch.manual_seed(0)
    network = Network(PartFinder.layers).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, STEPS, pct_start=0.15)
    for _ in range(STEPS):
        batch = varied(torch.tensor(pictures[torch.randint(len(pictures), (BATCH,))]).float())
        weights, attention = functional.adaptive_avg_pool2d(batch[:, 3:], MAP_SIDE).unbind(1)
        wanted = functional.normalize((attention**3 * weights.sqrt()).flatten(1), p=1)
        planes = batch[:, :4].contiguous(memory_format=torch.channels_last)
        loss = functional.cross_entropy(network(planes).flatten(1), wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


if __name__ == "__main__":
    output, *places = map(Path, sys.argv[1:])
    np.save(output, fit(examples(list_pictures(*places))).flattened())
