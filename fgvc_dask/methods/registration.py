"""Lay one square thumbnail over another, and say how well their details agree.

A crop stretches and shifts each axis. Lucas and Kanade's steps find both, from coarse to fine.
A *warp* is (2, 2): for y and then x, the stretch and the shift, in half sides from the centre.
"""

import numpy as np

from fgvc_dask.methods.kernels import kernel

_STEPS = 4  # at each of three sizes
_HOPELESS = 0.3  # the share of a thumbnail's variance that a copy never leaves unexplained
_LEAST_OVERLAP = 0.7  # along each axis
_NOISE = 16.0  # the squared slope, in grey levels, that compression may add to a flat pixel
_BLOCKS = 4  # along each side; each counts alike, so that a bold outline hides no difference
_COLOUR_SCALE = 12.0  # a difference of hue, anywhere, that halves the likeness


@kernel
def likeness(
    grey: np.ndarray, colour: np.ndarray, other_grey: np.ndarray, other_colour: np.ndarray
) -> float:
    """0..1, the better of the second picture as it is and mirrored. Flat pictures get 0.

    Each ``grey`` is uint8 (s, s), and each ``colour`` is a smaller uint8 (3, c, c) in YCrCb.
    """
    fixed, best = _pyramid(grey.astype(np.float32)), 0.0
    for way in (1, -1):
        moving = _pyramid(other_grey[:, ::way].astype(np.float32))
        warp = np.array([[1.0, 0.0], [1.0, 0.0]])
        if _register(fixed, moving, warp):
            hues = _hue_difference(colour, other_colour[:, :, ::way].astype(np.float32), warp)
            detail = _agreement(fixed[-1], _warped(moving[-1], warp))
            best = max(best, detail / (1 + (hues / _COLOUR_SCALE) ** 4))
    return best


@kernel
def _pyramid(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    half = _halved(image)
    return _halved(half), half, image


@kernel
def _halved(image: np.ndarray) -> np.ndarray:
    """Smoothed by (1, 3, 3, 1) each way, so that a shift of a pixel still shows its direction."""
    return _half_as_tall(_half_as_tall(image).T.copy()).T.copy()


@kernel
def _half_as_tall(image: np.ndarray) -> np.ndarray:
    height, width = image.shape
    half = np.empty((height // 2, width), np.float32)
    for y in range(height // 2):
        above, below = max(2 * y - 1, 0), min(2 * y + 2, height - 1)
        for x in range(width):
            middle = image[2 * y, x] + image[2 * y + 1, x]
            half[y, x] = (image[above, x] + 3 * middle + image[below, x]) / 8
    return half


@kernel
def _register(fixed: tuple, moving: tuple, warp: np.ndarray) -> bool:
    """Improve ``warp``, and give up as soon as the pictures are plainly different."""
    for level in range(len(fixed)):
        unexplained = 0.0
        for _ in range(_STEPS):
            unexplained = _step(fixed[level], _warped(moving[level], warp), warp)
            if not _overlaps(warp):
                return False
        if unexplained > _HOPELESS:
            return False
    return True


@kernel
def _overlaps(warp: np.ndarray) -> bool:
    for axis in range(2):
        stretch, shift = warp[axis]
        shared = min(shift + stretch, 1) - max(shift - stretch, -1)
        if shared < 2 * _LEAST_OVERLAP * max(stretch, 1):
            return False
    return True


@kernel
def _warped(image: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Resample linearly. Pixels that come from outside the image are -1."""
    side = len(image)
    centre, result = (side - 1) / 2, np.full((side, side), -1, np.float32)
    for y in range(side):
        v = centre + warp[0, 0] * (y - centre) + warp[0, 1] * side / 2
        for x in range(side):
            u = centre + warp[1, 0] * (x - centre) + warp[1, 1] * side / 2
            if 0 <= v <= side - 1 and 0 <= u <= side - 1:
                top, left = min(int(v), side - 2), min(int(u), side - 2)
                down, across = v - top, u - left
                above = (1 - across) * image[top, left] + across * image[top, left + 1]
                below = (1 - across) * image[top + 1, left] + across * image[top + 1, left + 1]
                result[y, x] = (1 - down) * above + down * below
    return result


@kernel
def _step(fixed: np.ndarray, warped: np.ndarray, warp: np.ndarray) -> float:
    """Move each axis's warp by least squares. Returns the unexplained share of the variance."""
    side = len(fixed)
    offset, unexplained = _offset_and_residue(fixed, warped)
    for axis in range(2):
        dy, dx = 1 - axis, axis
        stretches, shifts, both, stretch_pull, shift_pull = 1.0, 1.0, 0.0, 0.0, 0.0
        for y in range(1, side - 1):
            for x in range(1, side - 1):
                if warped[y, x] >= 0:
                    slope = (fixed[y + dy, x + dx] - fixed[y - dy, x - dx]) * side / 4
                    lever = slope * (2 * (y * dy + x * dx) + 1 - side) / side
                    error = fixed[y, x] - warped[y, x] - offset
                    stretches += lever * lever
                    shifts += slope * slope
                    both += lever * slope
                    stretch_pull += lever * error
                    shift_pull += slope * error
        scale = 0.8 * warp[axis, 0] / (stretches * shifts - both * both)  # damped, or it overshoots
        warp[axis, 0] += scale * (shifts * stretch_pull - both * shift_pull)
        warp[axis, 1] += scale * (stretches * shift_pull - both * stretch_pull)
    return unexplained


@kernel
def _offset_and_residue(fixed: np.ndarray, warped: np.ndarray) -> tuple[float, float]:
    """The mean difference, and the variance of the difference over that of ``fixed``."""
    count = total = squares = errors = squared_errors = 0.0
    for y in range(len(fixed)):
        for x in range(len(fixed)):
            if warped[y, x] >= 0:
                error = fixed[y, x] - warped[y, x]
                count += 1
                total += fixed[y, x]
                squares += fixed[y, x] ** 2
                errors += error
                squared_errors += error**2
    variance = squares - total**2 / count
    return errors / count, (squared_errors - errors**2 / count) / (variance + count)


@kernel
def _agreement(fixed: np.ndarray, warped: np.ndarray) -> float:
    """How far the slopes agree. Simple pictures agree by chance, so more is asked of them."""
    detail = corners = mismatch = worst = 0.0
    size = len(fixed) // _BLOCKS
    for top in range(0, len(fixed), size):
        for left in range(0, len(fixed), size):
            sloped, cornered, wrong = _compare_block(fixed, warped, top, left, size)
            detail += sloped
            corners += cornered
            mismatch += wrong
            worst = max(worst, wrong)
    disagreement = mismatch / (detail + 1e-6) + worst / 2
    strictness = _BLOCKS / np.sqrt(corners + 1e-6)
    return max(1 - strictness * disagreement, 0.0) * min(corners, 1.0)


@kernel
def _compare_block(
    fixed: np.ndarray, warped: np.ndarray, top: int, left: int, size: int
) -> tuple[float, float, float]:
    """In 0..1: how far a block has slopes, has them in two directions, and has unlike ones."""
    count = energy = error = downs = acrosses = both = 0.0
    for y in range(max(top, 1), min(top + size, len(fixed) - 1)):
        for x in range(max(left, 1), min(left + size, len(fixed) - 1)):
            if min(warped[y - 1, x], warped[y + 1, x], warped[y, x - 1], warped[y, x + 1]) >= 0:
                down, across = _slopes(fixed, y, x)
                other_down, other_across = _slopes(warped, y, x)
                count += 1
                energy += down**2 + across**2 + other_down**2 + other_across**2
                error += (down - other_down) ** 2 + (across - other_across) ** 2
                downs += down * other_down
                acrosses += across * other_across
                both += (down * other_across + across * other_down) / 2
    noise, seen = _NOISE * (count + size), count / size**2
    weaker = max(downs + acrosses - np.hypot(downs - acrosses, 2 * both), 0.0)
    cornered = weaker / (weaker + energy / 50 + noise / 4)
    return seen * energy / (energy + noise), seen * cornered, seen * error / (energy + noise)


@kernel
def _slopes(image: np.ndarray, y: int, x: int) -> tuple[float, float]:
    return image[y + 1, x] - image[y - 1, x], image[y, x + 1] - image[y, x - 1]


@kernel
def _hue_difference(colour: np.ndarray, other: np.ndarray, warp: np.ndarray) -> float:
    """The largest, in levels of Cr or Cb, beyond what a small shift would explain.

    Brightness counts for less, as exposure varies.
    """
    largest = 0.0
    for channel, weight in enumerate((0.25, 1.0, 1.0)):
        warped = _warped(other[channel], warp)
        for y in range(1, len(warped) - 1):
            for x in range(1, len(warped) - 1):
                if warped[y, x] >= 0:
                    around = colour[channel, y - 1 : y + 2, x - 1 : x + 2]
                    leeway = (around.max() - around.min()) / 4
                    largest = max(largest, weight * (abs(around[1, 1] - warped[y, x]) - leeway))
    return largest
