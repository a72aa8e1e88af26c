"""The small network that weighs evidence, wherever there is some to weigh."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Perceptron:
    """A linear model, corrected by one layer of `h` rectified units."""

    weights: np.ndarray  #: (k + 1, 1 + h): the linear model and then each unit, with biases last
    mixing: np.ndarray  #: (h,) what each unit adds

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Weigh (n, k) inputs into (n,) log-odds."""
        sums = inputs @ self.weights[:-1] + self.weights[-1]
        return sums[:, 0] + sums[:, 1:].clip(min=0) @ self.mixing
