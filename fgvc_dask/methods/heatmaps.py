"""Pictures of where the evidence for a class lies."""

import cv2
import numpy as np

_CELLS = 48


def heat_map(xy: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """A smooth map in 0..1 of the positive ``evidence`` (n,) at points (n, 2) in 0..1."""
    sums, _, _ = np.histogram2d(xy[:, 1], xy[:, 0], _CELLS, [(0, 1), (0, 1)], weights=evidence)
    heat = np.maximum(cv2.GaussianBlur(sums, (0, 0), 1.5), 0)
    return (heat / (heat.max() + 1e-12)).astype(np.float32)


def overlay(rgb: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image in grey, glowing where the heat is."""
    heat = cv2.resize(heat, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    glow = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    grey, opacity = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0.25 + 0.45 * heat)[..., None]
    return (opacity * glow + (1 - opacity) * grey[..., None]).astype(np.uint8)
