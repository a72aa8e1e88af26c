"""From samples of any type, such as a microscope's 16 bits or a model's floats, to bytes."""

from collections.abc import Iterator

import numpy as np

_WHOLE_WHITES = (1, 255, 1023, 4095, 16383, 65535)  # a 16-bit file often holds 12
_FLOAT_WHITES = (1, 255)
_LEAST_SHARE = 1 / 4  # of the way from black to white, below which values are stretched
_TAIL = 0.001  # the share of values, at each end, that may be a sensor's faults
_SAMPLED = 2**20
_VALUES_PER_BAND = 2**22


def to_bytes(values: np.ndarray, *, keep_contrast: bool = True) -> np.ndarray:
    """Scale by the smallest usual depth that holds the values. NaN and infinity become black.

    With ``keep_contrast``, values that would then look flat are stretched over their own range.
    """
    if values.dtype == np.uint8:
        return values
    with np.errstate(all="ignore"):
        black, white = _scale(values, keep_contrast)
        result = np.empty(values.shape, np.uint8)
        for rows in _bands(values):
            levels = _floats(values[rows])
            levels -= black
            levels *= 255 / (white - black)
            np.nan_to_num(levels, copy=False, posinf=0, neginf=0)
            result[rows] = np.rint(levels, out=levels).clip(0, 255, out=levels)
    return result


def _scale(values: np.ndarray, keep_contrast: bool) -> tuple[float, float]:
    """The values that are shown as black and as white."""
    lowest, highest = _extremes(values)
    sample = _sorted_sample(values)
    black = min(lowest, 0.0)
    span = highest - black
    if 255 < span <= 65535 and _are_multiples(sample - black, 257):  # 8 bits widened to 16
        return black, black + 65535
    whites = _FLOAT_WHITES if values.dtype.kind == "f" else _WHOLE_WHITES
    white = black + next((usual for usual in whites if span <= usual), span)
    if not keep_contrast or not sample.size or _holds_bytes(values.dtype, sample):
        return black, white

    sample = _without_fill(sample)
    tail = min(int(len(sample) * _TAIL) + 1, len(sample) // 100)
    low, high = sample[tail], sample[-1 - tail]
    spread = high - low
    if spread == 0 or spread >= _LEAST_SHARE * (white - black):
        return black, white
    sound = sample[(sample >= low - spread / 2) & (sample <= high + spread / 2)]
    return float(sound[0]), float(sound[-1])


def _holds_bytes(dtype: np.dtype, sample: np.ndarray) -> bool:
    """Whether these are an ordinary photograph's levels, as ``/ 255`` or ``astype`` leaves them."""
    if sample[0] < 0 or sample[-1] > 255:
        return False
    if sample[-1] <= 1:
        return _are_multiples(sample, 1 / 255) and (sample[-1] == 0 or sample[-1] > 0.5 / 255)
    return dtype.itemsize > 2 and _are_multiples(sample, 1)


def _are_multiples(sample: np.ndarray, step: float) -> bool:
    steps = sample / step
    return bool((np.abs(steps - np.rint(steps)) < 1e-3).all())


def _without_fill(sample: np.ndarray) -> np.ndarray:
    """Without a value far from all others, such as the −9999 that marks where there is no data."""
    between = sample[(sample > sample[0]) & (sample < sample[-1])]
    if not between.size or between[0] == between[-1]:
        return sample
    reach = 3 * (between[-1] - between[0])
    return sample[(sample >= between[0] - reach) & (sample <= between[-1] + reach)]


def _extremes(values: np.ndarray) -> tuple[float, float]:
    lowest = highest = 0.0
    for rows in _bands(values):
        band = values[rows]
        finite = band[np.isfinite(band)] if values.dtype.kind == "f" else band
        lowest = min(lowest, float(finite.min(initial=0)))
        highest = max(highest, float(finite.max(initial=0)))
    return lowest, highest


def _sorted_sample(values: np.ndarray) -> np.ndarray:
    step = int((values.size / _SAMPLED) ** 0.5) + 1
    sample = values[::step, ::step].astype(np.float64)
    return np.sort(sample[np.isfinite(sample)])


def _floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32 if values.dtype.itemsize <= 2 else np.float64)


def _bands(values: np.ndarray) -> Iterator[slice]:
    """Runs of rows, short enough that a copy of one takes little memory."""
    height = max(_VALUES_PER_BAND // values[0].size, 1)
    return (slice(top, top + height) for top in range(0, len(values), height))
