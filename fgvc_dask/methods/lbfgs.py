"""L-BFGS in float32. SciPy's works in float64, and at a million unknowns its own bookkeeping
costs more than our gradients do."""

from collections import deque
from collections.abc import Callable

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
_MEMORY = 6
_MAX_STEPS = 500


def minimise(objective: Objective, x: np.ndarray, tolerance: float) -> np.ndarray:
    """Descend a convex function until two steps running gain under ``tolerance`` of its value."""
    value, gradient = objective(x)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    idle = 0
    for _ in range(_MAX_STEPS):
        step = -_divide_by_curvature(gradient, history)
        for _ in range(20):
            new_value, new_gradient = objective(x + step)
            if new_value <= value + 1e-4 * np.vdot(gradient, step):
                break
            step *= np.float32(0.3)
        else:
            break  # rounding hides any further gain
        change = new_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 0:
            history.append((step, change, curvature))
        idle = idle + 1 if value - new_value <= tolerance * new_value else 0
        x, value, gradient = x + step, new_value, new_gradient
        if idle == 2:
            break
    return x


def _divide_by_curvature(
    gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray, float]]
) -> np.ndarray:
    """The two-loop recursion (Nocedal, 1980)."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1e-20)
    direction, amounts = gradient.copy(), []
    for step, change, curvature in reversed(history):
        amounts.append(np.vdot(step, direction) / curvature)
        direction -= amounts[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / np.vdot(change, change)
    for step, change, curvature in history:
        direction += (amounts.pop() - np.vdot(change, direction) / curvature) * step
    return direction
