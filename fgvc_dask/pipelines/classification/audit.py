"""List a trained store's doubtful labels, near copies and outliers.

Training has already judged every image by a model that has not seen its label, so this only reads.
"""

from typing import NamedTuple

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.models.classifier import LABELS, recipe_of
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.store import Store

AUDIT, COPIES = "audit", "copies"
_OUTLIER_BELOW = 0.5  # the chance of showing one of the classes


class Finding(NamedTuple):
    path: str
    issue: str  #: ``label``, ``copy`` or ``outlier``
    score: float  #: from 0 to 1; the higher, the surer
    label: str
    suggestion: str | None  #: the likelier label, or the picture that this one copies


class Suspects(NamedTuple):
    """The rows that have one issue, the worst first."""

    rows: np.ndarray
    scores: np.ndarray
    others: np.ndarray  #: for each, the likelier class's number, or the row that it copies

    @classmethod
    def ranked(cls, rows: np.ndarray, scores: np.ndarray, others: np.ndarray) -> Suspects:
        order = np.argsort(-scores, kind="stable")
        return cls(rows[order], scores[order], others[order])


def audit(
    store: Location, output: Location | None = None, *, overwrite: bool = False
) -> list[Finding]:
    """A `Finding` for each doubtful label, then each copy, then each outlier; the worst first.

    Args:
        store: one that `train` made.
        output: a CSV file to write the findings to.
        overwrite: let it replace a file that is not this command's own.
    """
    opened = Store.open_finished(store)
    recipe_of(opened)
    if not opened.has(AUDIT):
        raise Error(f"Version 0.1 wrote {opened.location}: run `update` on it once, and then this.")
    images, classes = opened.images(), opened.arrays(LABELS)["classes"]
    outputs = Outputs([store], images.path, overwrite=overwrite)
    table = None if output is None else outputs.file(output, "audit")
    names = {"label": classes, "copy": images.path}
    findings = [
        Finding(
            images.path[row],
            issue,
            round(float(score), 9),
            images.label[row],
            names[issue][other] if issue in names else None,
        )
        for issue, suspects in find_suspects(opened, images).items()
        for row, score, other in zip(*suspects, strict=True)
    ]
    if table:
        table.write_csv(Finding._fields, findings)
    return findings


def find_suspects(store: Store, images: Catalogue) -> dict[str, Suspects]:
    labels, table = store.arrays(LABELS), store.stage(AUDIT)
    rows = np.flatnonzero(labels["judged"])
    suggested, doubt, familiarity = (
        table.column(name, rows) for name in ("suggested", "doubt", "familiarity")
    )
    differs, odd = suggested != labels["label"][rows], familiarity < _OUTLIER_BELOW
    return {
        "label": Suspects.ranked(rows[differs], doubt[differs], suggested[differs]),
        "copy": _copies(store, images),
        "outlier": Suspects.ranked(rows[odd], 1 - familiarity[odd], suggested[odd]),
    }


def _copies(store: Store, images: Catalogue) -> Suspects:
    """Each once, with the picture most like it. Of two, the one with fewer pixels is the copy."""
    found = store.arrays(COPIES)
    first, second = found["rows"].T
    pixels = images.width * images.height
    is_reversed = pixels[first] < pixels[second]
    copy, original = np.where(is_reversed, first, second), np.where(is_reversed, second, first)
    are_two_files = images.path[copy] != images.path[original]  # not two boxes in one
    pairs = Suspects.ranked(*(a[are_two_files] for a in (copy, found["similarity"], original)))
    best = np.sort(np.unique(pairs.rows, return_index=True)[1])
    return Suspects(*(column[best] for column in pairs))
