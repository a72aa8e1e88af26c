"""What the encoders were fitted on, which outlasts any number of updates."""

import functools
from dataclasses import dataclass

import numpy as np

from fgvc_dask.pipelines.classification.splits import class_numbers, load_labels
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.storage.catalogue import KeyIndex
from fgvc_dask.storage.stages import Stage

ORIGIN = "origin"


@dataclass(frozen=True)
class Origin:
    classes: np.ndarray  #: as supervised axes number them
    content: np.ndarray  #: of each training image
    half: np.ndarray  #: if such axes saw its label, the half of the folds that it was in; or −1

    def halves(self, contents: np.ndarray) -> np.ndarray:
        """`half`, for any images."""
        found = KeyIndex(self.content).find(contents)
        return np.where(found >= 0, self.half[found], -1)


def save_origin(run: Run, labels: Stage, supervised_rows: int) -> Stage:
    """``supervised_rows`` is how many of the first rows supervised axes are fitted on."""
    known = load_labels(labels)
    half = np.where(np.arange(len(known.fold)) < supervised_rows, known.fold % 2, -1)
    content, half = run.contents[known.learned], half[known.learned].astype(np.int8)
    stage = run.stage(ORIGIN, known.classes, content, half)
    if not stage.done():
        arrays = {"content": (["trained_image"], content), "half": (["trained_image"], half)}
        stage.save({"classes": (["class"], known.classes), **arrays})
    return stage


@functools.lru_cache(maxsize=6)
def labels_shown(labels: Stage, origin: Stage, without_half: int | None) -> np.ndarray:
    """Each row's class as a fit's axes number it, if that fit learns from the row; or else −1."""
    known = load_labels(labels)
    as_fitted = class_numbers(known.classes, origin.load()["classes"])
    return np.where(known.learned & (known.fold % 2 != without_half), as_fitted[known.label], -1)
