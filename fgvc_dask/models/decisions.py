"""From what the channels say of some images to the answer about each."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fgvc_dask.methods.fusion import Fusion
from fgvc_dask.methods.strangers import Familiarity, Signs
from fgvc_dask.models.saved import Arrays, Saved

FUSION, STRANGERS = "fusion", "strangers"


class Evidence(NamedTuple):
    """Zeros stand for a channel that is not asked."""

    logits: np.ndarray  #: (channels, n, classes)
    likeness: np.ndarray  #: (channels, n), to the training images

    def take(self, images: np.ndarray) -> Evidence:
        return Evidence(self.logits[:, images], self.likeness[:, images])


@dataclass(frozen=True)
class Decision:
    fusion: Fusion
    familiarity: Familiarity | None  #: version 0.1's models take every picture for a known one

    @classmethod
    def load(cls, saved: Saved) -> Self:
        strangers = saved.arrays(STRANGERS) if saved.has(STRANGERS) else None
        return cls.from_arrays(saved.arrays(FUSION), saved.notes(FUSION)["taper"], strangers)

    @classmethod
    def from_arrays(cls, fusion: Arrays, taper: float, strangers: Arrays | None) -> Self:
        gains = fusion.get("gain", 1.0)  # version 0.1's models have none
        familiarity = Familiarity(**strangers) if strangers else None
        return cls(Fusion(fusion["weight"], taper, gains), familiarity)

    def familiar(self, evidence: Evidence) -> np.ndarray:
        """(n,): the chance that each image shows one of the classes."""
        if self.familiarity is None:
            return np.ones(evidence.logits.shape[1], np.float32)
        signs = Signs.of(evidence.logits, self.fusion.weights, evidence.likeness)
        return self.familiarity.chance(signs)

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        """(n, classes). What a row lacks of 1 is the chance that it is of none of them."""
        return self.fusion.probabilities(evidence.logits) * self.familiar(evidence)[:, None]
