"""Tell near copies of a picture: resized, recompressed, mirrored or slightly cropped.

A fingerprint holds a thumbnail, and a short sketch that such changes hardly move. Close sketches
make two pictures candidates. They are copies if their thumbnails, once aligned, agree in detail.
``fitting/copies.py`` fits the sketch's axes and the two thresholds.
"""

import functools
from importlib import resources

import cv2
import numpy as np

from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.registration import likeness
from fgvc_dask.methods.views import halved_to

VERSION = 2  #: of the fingerprints, and of what is found from them
SKETCH_LENGTH = 64
CELLS_EACH = 3  #: that a picture is searched for in, among very many
NEIGHBOURS = 4  #: candidates for each picture
LEAST_COSINE = 0.75  #: between the sketches of candidates
LEAST_SIMILARITY = 0.85  #: between copies
_SIDE, _COLOUR_SIDE = 40, 10
_LEAST_SIDE = 32  # smaller pictures are too alike to tell, so only equal ones are copies
_LOOK_BACK = 20_000  # rows, which bounds the work where a great many pictures are alike
_LAYOUT = np.dtype(
    [
        ("sketch", np.int8, SKETCH_LENGTH),
        ("grey", np.uint8, (_SIDE, _SIDE)),
        ("colour", np.uint8, (3, _COLOUR_SIDE, _COLOUR_SIDE)),
        ("is_tiny", bool),
    ]
)
FINGERPRINT_LENGTH = _LAYOUT.itemsize

# Eight directions, for slopes and for hues, and twelve levels of grey.
_TURNS = np.linspace(0, 2 * np.pi, 8, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)]).astype(np.float32)
_GREYS = np.linspace(0, 255, 12, dtype=np.float32)[:, None]


def fingerprint(rgb: np.ndarray) -> np.ndarray:
    """uint8 (`FINGERPRINT_LENGTH`,), from uint8 (H, W, 3) pixels of any size."""
    small = thumbnail(rgb)
    colour = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2), (_COLOUR_SIDE, _COLOUR_SIDE))
    record = np.zeros(1, _LAYOUT)
    record["sketch"] = sketch(measures(small), _fitted_axes())
    record["grey"] = np.rint(small[..., 0])
    record["colour"] = np.rint(colour).transpose(2, 0, 1)
    record["is_tiny"] = min(rgb.shape[:2]) < _LEAST_SIDE
    return record.view(np.uint8)


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    """float32 (40, 40, 3) in YCrCb, smooth enough to be resampled."""
    small = halved_to(rgb, (4 * _SIDE) ** 2)
    double = cv2.resize(small, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA)
    double = cv2.cvtColor(double, cv2.COLOR_RGB2YCrCb).astype(np.float32)
    smooth = cv2.GaussianBlur(double, (0, 0), 1)
    return cv2.resize(smooth, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def measures(small: np.ndarray) -> np.ndarray:
    """How much of each grey, hue, slope and curvature a thumbnail has, in nine wide windows."""
    grey = np.ascontiguousarray(small[..., 0])
    gradient = np.stack([cv2.Sobel(grey, -1, 1, 0).ravel(), cv2.Sobel(grey, -1, 0, 1).ravel()])
    slopes = _DIRECTIONS @ gradient / 64
    curvature = cv2.Laplacian(grey, -1, ksize=3).ravel() / 64
    maps = [
        1 - np.abs(grey.ravel() - _GREYS) / (_GREYS[1] - _GREYS[0]),
        _DIRECTIONS @ (small.reshape(-1, 3)[:, 1:].T - 128) / 16,
        slopes,
        slopes - 2 * np.abs(np.roll(slopes, 2, axis=0)),  # only what is close to each direction
        [curvature, -curvature],
    ]
    amounts = np.maximum(np.concatenate(maps), 0) @ _windows()
    return np.sqrt(amounts + 0.01).ravel()


def sketch(measured: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """int8, from `measures`. The last row of ``axes`` is the offset."""
    projected = measured @ axes[:-1] + axes[-1]
    return np.rint(127 * projected / np.abs(projected).max(axis=-1, keepdims=True)).astype(np.int8)


def sketches_of(fingerprints: np.ndarray) -> np.ndarray:
    return _records(fingerprints)["sketch"].copy()


def directions(sketches: np.ndarray) -> np.ndarray:
    """The sketches at unit length, as float32."""
    vectors = sketches.astype(np.float32)
    return unit(vectors)


def candidates(sketches: np.ndarray) -> np.ndarray:
    """Pair each row with the nearest earlier ones: (m, 2) rows, the earlier first.

    Looking only backwards halves the work, and joins up a family of copies however large it is.
    """
    unit = directions(sketches)
    pairs = [np.empty((0, 2), np.int64)]
    for start in range(0, len(unit), 256):
        rows = np.arange(start, min(start + 256, len(unit)))
        first = max(start - _LOOK_BACK, 0)
        table = unit[rows] @ unit[first : rows[-1] + 1].T
        table[:, start - first :][np.triu_indices(len(rows))] = -1
        for _ in range(NEIGHBOURS):
            nearest = table.argmax(axis=1)
            close = table[rows - start, nearest] >= LEAST_COSINE
            table[rows - start, nearest] = -1
            pairs.append(np.column_stack([first + nearest, rows])[close])
    return np.concatenate(pairs)


def cell_centres(sketches: np.ndarray, count: int) -> np.ndarray:
    """(count, `SKETCH_LENGTH`) unit vectors that share out the sketches, by k-means on a sample."""
    rng = np.random.default_rng(0)
    sample = directions(sketches[rng.permutation(len(sketches))[: 64 * count]])
    centres = sample[:count].copy()
    for _ in range(5):
        sums = centres.copy()  # so that an empty cell stays where it is
        np.add.at(sums, nearest_cells(centres, sample)[:, 0], sample)
        centres = unit(sums)
    return centres


def nearest_cells(centres: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """(n, `CELLS_EACH`) cells, the nearest first. Copies nearly always have one in common."""
    nearest = np.empty((len(sketches), min(CELLS_EACH, len(centres))), np.int32)
    for start in range(0, len(sketches), 1024):
        table = sketches[start : start + 1024].astype(np.float32) @ centres.T
        for column in nearest[start : start + 1024].T:
            column[:] = table.argmax(axis=1)
            table[np.arange(len(table)), column] = -np.inf
    return nearest


def similarities(fingerprints: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """float32 (m,) in 0..1, for (m, 2) pairs of rows. Copies reach `LEAST_SIMILARITY`."""
    records = _records(fingerprints)
    return np.array([_similarity(records[a], records[b]) for a, b in pairs.tolist()], np.float32)


def _similarity(one: np.void, other: np.void) -> float:
    if one.tobytes() == other.tobytes():
        return 1.0
    if one["is_tiny"] or other["is_tiny"]:
        return 0.0
    first, second = (one["grey"], one["colour"]), (other["grey"], other["colour"])
    forwards = likeness(*first, *second)
    # Resampling blurs, which matters least to the more cropped picture, and that may be either.
    return max(forwards, likeness(*second, *first)) if forwards > 0 else 0.0


def _records(fingerprints: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(fingerprints, np.uint8).view(_LAYOUT)[:, 0]


@functools.cache
def _windows() -> np.ndarray:
    """(pixels, 9) weights. They fade out towards the edges, which a crop takes away."""
    places = (np.arange(_SIDE) + 0.5) / _SIDE
    bells = np.exp(-0.5 * ((places[:, None] - [0.2, 0.5, 0.8]) / 0.15) ** 2)
    bells *= np.sin(np.pi * places)[:, None]
    bells /= bells.sum(axis=0)
    return np.kron(bells, bells).astype(np.float32)


@functools.cache
def _fitted_axes() -> np.ndarray:
    with (resources.files(__package__) / "copies.npy").open("rb") as file:
        return np.load(file).astype(np.float32)
