"""What a cosegmentation's report shows."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from fgvc_dask.methods.segmentation.cuts import outline, resize_mask
from fgvc_dask.pipelines.cosegmentation.rows import read_rows
from fgvc_dask.reports.tiles import Tile, each, embed, pixels
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.masks import unpack_mask
from fgvc_dask.storage.store import Store

_TILES = 1200  # in all, which keeps the page to about ten megabytes
_FEWEST = 3  # in one group's sheet
_ALIGNMENTS, _ALIGNMENT_SIDE = 4, 440
_YELLOW, _BLUE = (255, 220, 0), (70, 150, 255)


def gather(store: Store, images: Sequence[Image]) -> dict[str, Any]:
    usable = range(sum(not image.error for image in images))  # the others come last
    kept, scores = store.stage("verdicts").take(usable, "contains_object", "score").values()
    groups = {
        name: list(rows) for name, rows in itertools.groupby(usable, lambda r: images[r].label)
    }
    quota = max(_TILES // len(groups), _FEWEST) if len(usable) > _TILES else _TILES
    drawn = dict(itertools.islice(groups.items(), _TILES // _FEWEST))
    shown = {name: _sheet(rows, kept, quota) for name, rows in drawn.items()}

    def tile(row: int, bits: np.ndarray) -> Tile:
        image = images[row]
        mask = unpack_mask(bits, image)
        source = embed(lambda: _overlay(pixels(image), mask) if kept[row] else pixels(image))
        caption = f"{'' if kept[row] else 'Rejected: '}score {scores[row]:.2f}"
        return Tile(image.name.removeprefix(f"{image.label}/"), source, caption, not kept[row])

    tiles, rows = dict[int, Tile](), sorted(itertools.chain(*shown.values()))
    for start in range(0, len(rows), 32):  # so that few full-size masks are held at once
        part = rows[start : start + 32]
        masks = zip(part, store.stage("masks").take(part, "bits")["bits"], strict=True)
        tiles |= dict(zip(part, each(lambda pair: tile(*pair), masks), strict=True))
    return {
        "groups": [
            {
                "name": name,
                "images": len(members),
                "rejected": [images[row].name for row in members if not kept[row]],
                "tiles": [tiles[row] for row in shown.get(name, ())],
            }
            for name, members in groups.items()
        ],
        "alignments": _alignments(store, images, [members[0] for members in groups.values()]),
    }


def _sheet(rows: Sequence[int], kept: Sequence[bool], quota: int) -> list[int]:
    """At most ``quota`` rows: rejected ones first, with half of the room if they need it."""
    good = [row for row in rows if kept[row]]
    rejected = [row for row in rows if not kept[row]][: max(quota // 2, quota - len(good))]
    return rejected + good[: quota - len(rejected)]


def _overlay(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The object in colour and outlined, and the rest dimmed."""
    mask = resize_mask(mask, rgb.shape)
    drawn = np.where(mask[..., None], rgb, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None] // 2)
    drawn[outline(mask, 1) & ~mask] = _YELLOW
    return drawn


def _alignments(store: Store, images: Sequence[Image], leaders: Sequence[int]) -> list[Tile]:
    """The first pair of each of the first few groups."""
    if "alignments" not in store.attributes["stages"]:
        return []
    reach = store.attributes["recipe"]["pairs"]["partners"] // 2
    pairs = read_rows(store.stage("alignments"), [row * reach for row in leaders[:100]])
    return [
        Tile(
            " and ".join(images[row].name for row in pair["images"]),
            embed(functools.partial(_draw_alignment, store, images, pair), 2 * _ALIGNMENT_SIDE),
            f"{pair['selected'].sum()} of {len(pair['matches'])} matches are selected",
        )
        for pair in [pair for pair in pairs if pair["images"][0] >= 0][:_ALIGNMENTS]
    ]


def _draw_alignment(store: Store, images: Sequence[Image], pair: dict[str, Any]) -> np.ndarray:
    """Two images side by side, a dot on each matched superpixel, and a line for some matches."""
    sides = [pixels(images[row], _ALIGNMENT_SIDE) for row in pair["images"]]
    canvas = np.zeros((max(map(len, sides)), sum(s.shape[1] for s in sides), 3), np.uint8)
    centres, ends, left = store.stage("graphs").take(pair["images"], "centres")["centres"], [], 0
    for rgb, xy, nodes in zip(sides, centres, pair["matches"].T, strict=True):
        canvas[: len(rgb), left : left + rgb.shape[1]] = rgb
        ends.append((xy[nodes] * rgb.shape[1::-1] + (left, 0)).astype(int).tolist())
        left += rgb.shape[1]
    for number, (selected, *points) in enumerate(zip(pair["selected"], *ends, strict=True)):
        colour = _YELLOW if selected else _BLUE
        for point in points:
            cv2.circle(canvas, point, 3, colour, -1, cv2.LINE_AA)
        if number % (len(ends[0]) // 20 + 1) == 0:
            cv2.line(canvas, *points, colour, 1, cv2.LINE_AA)
    return canvas
