"""Small data sets, made from the public-domain photographs that scikit-image ships."""

import cv2
import numpy as np
from skimage import data

from fgvc_dask.storage import files, masks, pictures

_SURFACES = {
    "brick": data.brick,
    "fur": data.chelsea,
    "grass": data.grass,
    "gravel": data.gravel,
    "moon": data.moon,
    "tissue": data.immunohistochemistry,
}
_TILE = 80
_CUP = [((278, 225), (201, 163)), ((291, 113), (117, 95))]  # its saucer's and rim's ellipses
_SCENE = 320, 240


def write_surfaces(folder: str, train: int = 12, test: int = 6) -> None:
    """Grey tiles of six surfaces. Training and test tiles come from different parts of each."""
    rng = np.random.default_rng(0)
    for name, load in _SURFACES.items():
        photograph = cv2.cvtColor(pictures.from_array(load()).rgb, cv2.COLOR_RGB2GRAY)
        parts = np.split(photograph, [len(photograph) * 2 // 3])
        for split, part, count in zip(("train", "test"), parts, (train, test), strict=True):
            for number in range(count):
                tile = pictures.encode(_any_crop(part, _TILE, _TILE, rng), "PNG")
                files.write(f"{folder}/{split}/{name}/{number:02}.png", tile)


def stranger() -> np.ndarray:
    """A tile that shows none of the surfaces."""
    return data.page()[:_TILE, :_TILE]


def write_scenes(folder: str, truth: str, count: int = 12) -> None:
    """One group: a cup pasted on other photographs, and a stray image that does not show it."""
    rng, cup = np.random.default_rng(0), np.dstack([data.coffee(), np.zeros((400, 600), np.uint8)])
    for centre, radii in _CUP:
        cup[..., 3] |= cv2.ellipse(cup[..., 3].copy(), centre, radii, 0, 0, 360, 255, -1)
    grounds = [data.grass(), data.gravel(), data.brick(), data.rocket()]
    scenes = {"stray": (cv2.resize(data.hubble_deep_field(), _SCENE), np.zeros(_SCENE[::-1], bool))}
    for number in range(count):
        ground = _any_crop(pictures.from_array(grounds[number % len(grounds)]).rgb, *_SCENE, rng)
        pose = cv2.getRotationMatrix2D((278, 205), rng.uniform(-40, 40), rng.uniform(0.3, 0.45))
        pose[:, 2] += np.multiply(_SCENE, rng.uniform(0.4, 0.6, 2)) - (278, 205)
        placed = cv2.warpAffine(cup, pose, _SCENE)
        mask = placed[..., 3] > 127
        scenes[f"cup-{number:02}"] = np.where(mask[..., None], placed[..., :3], ground), mask
    for name, (rgb, mask) in scenes.items():
        files.write(f"{folder}/{name}.png", pictures.encode(rgb, "PNG"))
        masks.write_mask(truth, name, mask)


def _any_crop(image: np.ndarray, width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    top, left = rng.integers(np.subtract(image.shape[:2], (height, width)), endpoint=True)
    return image[top : top + height, left : left + width]
