"""Masks and boxes in COCO's JSON format."""

import json
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from fgvc_dask.storage.images import Image


def annotation(mask: np.ndarray) -> dict[str, Any]:
    """The fields that come from a bool (H, W) mask."""
    return {
        "segmentation": {"size": list(mask.shape), "counts": _compressed(_run_lengths(mask))},
        "area": int(np.count_nonzero(mask)),
        "bbox": list(cv2.boundingRect(mask.view(np.uint8))),
        "iscrowd": 0,
    }


def document(images: Sequence[Image], annotations: Sequence[dict[str, Any] | None]) -> bytes:
    """A file in which each group is a category. An image with no object has no annotation."""
    groups = sorted({image.label for image in images})
    categories = {group: number for number, group in enumerate(groups, start=1)}
    listed, annotated = [], []
    for number, (image, fields) in enumerate(zip(images, annotations, strict=True), start=1):
        size = {"width": image.width, "height": image.height}
        listed.append({"id": number, "file_name": image.name, **size})
        if fields:
            numbers = {"id": number, "image_id": number, "category_id": categories[image.label]}
            annotated.append(numbers | fields)
    content = {
        "info": {"description": "Masks made by fgvc-dask"},
        "licenses": [],
        "categories": [{"id": number, "name": group} for group, number in categories.items()],
        "images": listed,
        "annotations": annotated,
    }
    return json.dumps(content).encode()


def _run_lengths(mask: np.ndarray) -> list[int]:
    """Down each column in turn, starting with a run of background, which may be empty."""
    pixels = cv2.transpose(mask.view(np.uint8)).ravel()
    changes = np.flatnonzero(np.diff(pixels, prepend=np.uint8(0)))
    return np.diff(changes, prepend=0, append=len(pixels)).tolist()


def _compressed(runs: list[int]) -> str:
    """Each run, less the last of its kind, as a signed number at five bits to a character."""
    characters = []
    for index, run in enumerate(runs):
        value = run - runs[index - 2] if index > 2 else run
        while not -16 <= value < 16:
            characters.append(chr(48 + 32 + (value & 31)))  # 32 says that more follows
            value >>= 5
        characters.append(chr(48 + (value & 31)))
    return "".join(characters)
