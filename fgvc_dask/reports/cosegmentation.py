"""What a cosegmentation's report shows."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from fgvc_dask.methods.segmentation.cuts import outline, resize_mask
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.reports.tiles import Tile, each, embed, pixels
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.masks import unpack_mask
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.zarr_files import METADATA

_QUALITY, _OVERLAP = ("masks", "quality"), ("scores", "J")  # stage and column, if the store has it
_TILES = 1200  # in all, which keeps the page to about ten megabytes
_FEWEST = 3  # in one group's sheet
_DOUBTFUL = 24  # of all groups together, at the head of the page
_NAMED = 1000  # rejected images of a group
_ALIGNMENTS, _ALIGNMENT_SIDE = 4, 440
_YELLOW, _BLUE = (255, 220, 0), (70, 150, 255)


class _Findings(NamedTuple):
    """A value for each row. It is NaN where the store has none."""

    kept: np.ndarray
    score: np.ndarray
    quality: np.ndarray
    overlap: np.ndarray

    def doubtful_first(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that have a mask."""
        kept = rows[self.kept[rows]]
        return kept[np.argsort(self.quality[kept], kind="stable")]

    def caption(self, row: int) -> str:
        figures = {"J": self.overlap[row], "score": self.score[row]}
        if self.kept[row]:
            figures = {"quality": self.quality[row]} | figures
        parts = [f"{name} {value:.2f}" for name, value in figures.items() if not np.isnan(value)]
        return ("" if self.kept[row] else "Rejected: ") + " · ".join(parts)


def gather(store: Store, images: Catalogue) -> dict[str, Any]:
    usable = np.flatnonzero(images.usable)
    found = _Findings(
        kept=_column(store, images, "verdicts", "contains_object") == 1,
        score=_column(store, images, "verdicts", "score"),
        quality=_column(store, images, *_QUALITY),
        overlap=_column(store, images, *_OVERLAP),
    )
    groups = _groups(images, usable)
    quota = max(_TILES // len(groups), _FEWEST) if len(usable) > _TILES else _TILES
    drawn = itertools.islice(groups.items(), _TILES // _FEWEST)
    shown = {name: _sheet(rows, found, quota) for name, rows in drawn}
    has_quality = not np.isnan(found.quality).all()
    doubtful = found.doubtful_first(usable)[: _DOUBTFUL if has_quality and len(groups) > 1 else 0]
    tiles = _tiles(store, images, found, np.unique(np.concatenate([doubtful, *shown.values()])))
    return {
        "has_quality": has_quality,
        "doubtful": [tiles[row] for row in doubtful],
        "groups": [
            {
                "name": name,
                "images": len(rows),
                "rejected": int(np.count_nonzero(~found.kept[rows])),
                "rejected_names": images.name[rows[~found.kept[rows]][:_NAMED]].tolist(),
                "tiles": [tiles[row] for row in shown.get(name, ())],
            }
            for name, rows in groups.items()
        ],
        "alignments": _alignments(store, images, [rows[0] for rows in groups.values()]),
    }


def _groups(images: Catalogue, rows: np.ndarray) -> dict[str, np.ndarray]:
    members = defaultdict(list)
    for row in rows.tolist():
        members[images.label[row]].append(row)
    return {name: np.array(members[name]) for name in sorted(members)}


def _column(store: Store, images: Catalogue, stage: str, name: str) -> np.ndarray:
    values, rows = np.full(len(images), np.nan), np.flatnonzero(images.usable)
    if store.has(stage) and f"{name}/{METADATA}" in store.stage(stage).own_files():
        values[rows] = store.stage(stage).column(name, rows)
    return values


def _sheet(rows: np.ndarray, found: _Findings, quota: int) -> np.ndarray:
    """At most ``quota`` rows: rejected ones first, with half of the room if they need it."""
    good = found.doubtful_first(rows)
    rejected = rows[~found.kept[rows]][: max(quota // 2, quota - len(good))]
    return np.concatenate([rejected, good[: quota - len(rejected)]])


def _tiles(store: Store, images: Catalogue, found: _Findings, rows: np.ndarray) -> dict[int, Tile]:
    def draw(row: int, bits: np.ndarray) -> np.ndarray:
        rgb = pixels(store, images[row])  # first, since it checks the size that the mask will have
        return _overlay(rgb, unpack_mask(bits, images[row])) if found.kept[row] else rgb

    def tile(row: int, bits: np.ndarray) -> Tile:
        source = embed(lambda: draw(row, bits))
        return Tile(images.name[row], source, found.caption(row), not found.kept[row])

    tiles = dict[int, Tile]()
    for part in in_blocks(rows, 32):  # so that few full-size masks are held at once
        masks = zip(part, store.stage("masks").take(part, "bits")["bits"], strict=True)
        tiles |= dict(zip(part, each(lambda pair: tile(*pair), masks), strict=True))
    return tiles


def _overlay(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The object in colour and outlined, and the rest dimmed."""
    mask = resize_mask(mask, rgb.shape)
    drawn = np.where(mask[..., None], rgb, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None] // 2)
    drawn[outline(mask, 1) & ~mask] = _YELLOW
    return drawn


def _alignments(store: Store, images: Catalogue, leaders: Sequence[int]) -> list[Tile]:
    """The first pair of each of the first few groups."""
    if not store.has("alignments"):
        return []
    reach = store.attributes["recipe"]["pairs"]["partners"] // 2
    pairs = store.stage("alignments").rows([row * reach for row in leaders[:100]])
    return [
        Tile(
            " and ".join(images[row].name for row in pair["images"]),
            embed(functools.partial(_draw_alignment, store, images, pair), 2 * _ALIGNMENT_SIDE),
            f"{pair['selected'].sum()} of {len(pair['matches'])} matches are selected",
        )
        for pair in [pair for pair in pairs if pair["images"][0] >= 0][:_ALIGNMENTS]
    ]


def _draw_alignment(store: Store, images: Catalogue, pair: dict[str, Any]) -> np.ndarray:
    """Two images side by side, a dot on each matched superpixel, and a line for some matches."""
    sides = [pixels(store, images[row], _ALIGNMENT_SIDE) for row in pair["images"]]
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
