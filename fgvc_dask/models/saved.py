"""How a model is handed to and from whatever keeps it: a store, or an exported file."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]
#: Arrays by name, each with the names of its dimensions.
Named = Mapping[str, tuple[Sequence[str], np.ndarray]]


class Saved(Protocol):
    """A model's parts, by names such as ``channels/shape/codebook``."""

    location: str
    attributes: dict[str, Any]  #: ``job`` and ``recipe``, among others

    def has(self, part: str) -> bool: ...

    def arrays(self, part: str) -> Arrays: ...

    def notes(self, part: str) -> dict[str, Any]: ...
