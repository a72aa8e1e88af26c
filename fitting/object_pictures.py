"""Pictures with masks to fit the object finder on: photographs reframed, and collages of them.

The photographs' objects are few and large. Collages add small ones, on backgrounds of their own
colour, among stems that run out of the picture.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

SIDE = 256
LONGEST = 500
SMALLEST_OBJECT = 1000  # pixels


class Photograph(NamedTuple):
    rgb: np.ndarray
    mask: np.ndarray  # uint8, 0 or 255
    box: tuple[int, int, int, int]  # of the mask's largest piece: x, y, width, height

    @property
    def is_whole(self) -> bool:
        """Whether the object keeps clear of the photograph's edges."""
        x, y, width, height = self.box
        return min(x, y, self.mask.shape[1] - x - width, self.mask.shape[0] - y - height) > 2


def read_group(images: Path, masks: Path) -> list[Photograph]:
    photographs = []
    for path in sorted(images.iterdir()):
        rgb = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        mask = cv2.imread(masks / f"{path.stem}.png", cv2.IMREAD_GRAYSCALE)
        scale = min(LONGEST / max(rgb.shape), 1)
        rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        mask = cv2.compare(cv2.resize(mask, rgb.shape[1::-1]), 127, cv2.CMP_GT)
        pieces = cv2.connectedComponentsWithStats(mask)[2][1:]
        if pieces[:, 4].max(initial=0) >= SMALLEST_OBJECT:
            photographs.append(Photograph(rgb, mask, tuple(pieces[pieces[:, 4].argmax(), :4])))
    return photographs


def reframed(photograph: Photograph, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A crop around the object, from a tight one to one three times as wide."""
    corner, size = np.reshape(photograph.box, (2, 2))
    frame = np.sqrt(size * np.sqrt(size.prod())) * np.exp(rng.uniform(0, 1.2))
    frame = np.maximum(frame * np.exp(rng.normal(0, 0.1, 2)), np.maximum(0.95 * size, 64))
    centre = corner + size / 2 + rng.normal(0, 0.17, 2) * np.maximum(frame - size, 0.2 * size)
    left, top = np.maximum(centre - frame / 2, 0).astype(int)
    right, bottom = (centre + frame / 2).astype(int)
    rgb, mask = (cv2.resize(p[top:bottom, left:right], (SIDE, SIDE)) for p in photograph[:2])
    if rng.random() < 0.25:
        rgb = _blend(rgb, _blurred(rgb, rng), mask)
    if rng.random() < 0.2:
        rgb = _blend(rgb, _with_stems(rgb, rng), mask)
    return rgb, mask


def backdrop(photograph: Photograph, rng: np.random.Generator) -> np.ndarray | None:
    """A part of the photograph with no object in it, if one is found."""
    height, width = photograph.mask.shape
    for _ in range(30):
        down, across = rng.integers(90, max(min(height, width), 91), 2)
        top, left = rng.integers(max(height - down, 1)), rng.integers(max(width - across, 1))
        part = np.s_[top : top + down, left : left + across]
        if not photograph.mask[part].any():
            return photograph.rgb[part]
    return None


def collage(
    photograph: Photograph, behind: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The photograph's object, turned a little and laid on another's background."""
    if rng.random() < 0.6:  # enlarging would make every background blurred
        down, across = (max(SIDE - side, 0) for side in behind.shape[:2])
        behind = cv2.copyMakeBorder(behind, down, 0, across, 0, cv2.BORDER_REFLECT)
    behind = cv2.resize(behind, (SIDE, SIDE))

    corner, size = np.reshape(photograph.box, (2, 2))
    reach = rng.uniform(0.25, 0.8)
    centre = SIDE * (0.5 + rng.normal(0, 0.2, 2).clip(-0.5, 0.5) * (1 - reach))
    middle = corner + size / 2
    move = cv2.getRotationMatrix2D(middle, rng.normal(0, 25), reach * SIDE / size.max())
    move[:, 2] += centre - middle
    rgb, mask = (cv2.warpAffine(p, move, (SIDE, SIDE)) for p in photograph[:2])

    camouflage = rng.uniform(0, 0.9) * np.subtract(cv2.mean(behind), cv2.mean(rgb, mask))
    rgb = cv2.add(rgb, tuple(camouflage))
    if rng.random() < 0.6:
        behind = _with_stems(behind, rng)
    return _blend(rgb, behind, cv2.erode(mask, None)), mask


def retouched(
    rgb: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """In other colours, so that they are not learned by heart, and at times in a frame."""
    saturation = rng.uniform(0.4, 1.3) if rng.random() > 0.04 else 0
    gains = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.05, (3, 1)))
    mixing = gains * (saturation * np.eye(3) + (1 - saturation) / 3)
    rgb = cv2.transform(rgb, rng.permutation(mixing) if rng.random() < 0.15 else mixing)
    if rng.random() < 0.06:
        shade = (int(rng.choice([0, 255])),) * 3
        cv2.rectangle(rgb, (0, 0), (SIDE, SIDE), shade, int(rng.integers(2, 24)))
    return rgb, mask


def _with_stems(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crossed by a few bands of another shade and grain."""
    stems = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(1, 5)):
        heading = rng.uniform(0, np.pi) + rng.normal(0, 0.2, 12).cumsum()
        path = 45 * np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0)
        path += rng.uniform(0.1, 0.9, 2) * SIDE - path[rng.integers(4, 8)]
        cv2.polylines(
            stems, [path.astype(np.int32)], False, 255, int(np.exp(rng.uniform(0.7, 3.6)))
        )
    cells = int(rng.integers(40, 160))
    grain = cv2.resize(
        rng.integers(0, rng.integers(10, 90), (cells, cells), np.uint8), (SIDE, SIDE)
    )
    shade = rng.uniform(-20, 120) + np.array([1, 0, -1]) * rng.normal(12, 12)
    bark = cv2.addWeighted(np.rot90(rgb).copy(), 0.35, cv2.merge([grain] * 3), 1, 0)
    return _blend(cv2.add(bark, (*shade, 0)), rgb, stems)


def _blurred(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.7, 2.5))


def _blend(front: np.ndarray, back: np.ndarray, mask: np.ndarray) -> np.ndarray:
    opacity = cv2.blur(mask, (3, 3)).astype(np.float32) / 255
    return cv2.blendLinear(front, back, opacity, 1 - opacity)
