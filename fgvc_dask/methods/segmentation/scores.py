"""How well masks agree with the truth, by the two measures of the cosegmentation literature."""

import numpy as np


def agreement(mask: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Compute P, the share of pixels that are right, and J, the objects' intersection over union.

    Two empty masks agree in full.
    """
    wrong, either = int(np.count_nonzero(mask != truth)), int(np.count_nonzero(mask | truth))
    return 1 - wrong / mask.size, 1 - wrong / max(either, 1)
