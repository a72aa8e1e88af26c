"""How the training images look, in the channels whose vectors owe nothing to labels.

Each channel's mean vectors tell a stranger, and the main axes of all give the embedding.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods import embedding, strangers
from fgvc_dask.methods.embedding import Embedder
from fgvc_dask.methods.learners import FEWEST_FOLDS
from fgvc_dask.methods.lengths import unit
from fgvc_dask.models.classifier import EMBEDDER
from fgvc_dask.pipelines.classification.regression import LabelledVectors
from fgvc_dask.pipelines.classification.splits import load_labels
from fgvc_dask.pipelines.cluster.tasks import task
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.storage.stages import Stage, cached_arrays

_VERSION = 2
_IMAGES_FOR_AXES = 600
_IMAGES_FOR_ONE_MEAN = 2000


@dataclass(frozen=True)
class Means:
    """References to a channel's mean vectors: the final ones, and those without each fold."""

    vectors: LabelledVectors
    final: Stage
    held_out: Stage

    @property
    def count(self) -> int:
        """A Fisher vector needs none, as its codebook already stands for the training images."""
        if self.vectors.channel.is_fitted:
            return 0
        is_short = self.vectors.length <= strangers.LONGEST_BY_CLASS
        return len(load_labels(self.vectors.labels).classes) if is_short else 1

    def likeness(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Of these rows' vectors, to means that they have no part in."""
        fold = load_labels(self.vectors.labels).fold[rows]
        found = strangers.likeness(vectors, cached_arrays(self.final)["centres"])
        for number, centres in enumerate(
            cached_arrays(self.held_out)["centres"] if self.count else ()
        ):
            held = (fold >= 0) & (fold % FEWEST_FOLDS == number)
            found[held] = strangers.likeness(vectors[held], centres)
        return found

    def fit(self) -> None:
        labels = load_labels(self.vectors.labels)
        rows = np.flatnonzero(labels.in_trial)
        count, which = self.count, labels.label
        if count <= 1:
            rows, which = rows[: count * _IMAGES_FOR_ONE_MEAN], np.zeros_like(which)
        sums = np.zeros((FEWEST_FOLDS, count, self.vectors.length), np.float32)
        vectors = (row for piece in self.vectors.table.pieces(rows, "vectors") for row in piece)
        for row, vector in zip(rows, vectors, strict=True):
            sums[labels.fold[row] % FEWEST_FOLDS, which[row]] += vector
        total = sums.sum(axis=0)
        held_out = unit(total - sums)
        self.held_out.save({"centres": (["fold", "centre", "feature"], held_out)})
        self.final.save({"centres": (["centre", "feature"], unit(total))})


@dataclass(frozen=True)
class Appearance:
    means: dict[str, Means]  #: by the channel's name
    embedder: Stage

    def read(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """These channels' vectors at rising rows."""
        tables = {name: means.vectors.table for name, means in self.means.items()}
        return {name: table.column("vectors", rows).astype("f4") for name, table in tables.items()}

    def load_embedder(self) -> Embedder:
        return Embedder(**cached_arrays(self.embedder))


def learn_appearance(run: Run, channels: Sequence[LabelledVectors], labels: Stage) -> Appearance:
    means = {}
    for vectors in (vectors for vectors in channels if vectors.channel.tells_looks):
        name, made_from = vectors.channel.name, [_VERSION, vectors.table.key, labels.key]
        final = run.stage(f"channels/{name}/means", made_from)
        means[name] = Means(vectors, final, run.stage(f"trial/{name}/means", made_from))
    rows = np.flatnonzero(load_labels(labels).learned)[:_IMAGES_FOR_AXES]
    keys = [one.vectors.table.row_keys()[rows] for one in means.values()]
    appearance = Appearance(means, run.stage(EMBEDDER, _VERSION, keys))
    tasks = [] if appearance.embedder.done() else [task(_fit_embedder, appearance, rows)]
    tasks += [task(m.fit) for m in means.values() if not (m.final.done() and m.held_out.done())]
    run.cluster.compute("", tasks)
    return appearance


def _fit_embedder(appearance: Appearance, rows: np.ndarray) -> None:
    sketches = embedding.sketch(list(appearance.read(rows).values()), len(rows))
    arrays, dims = dataclasses.asdict(Embedder.fit(sketches)), ["sketch_value", "axis"]
    appearance.embedder.save({name: (dims[: a.ndim], a) for name, a in arrays.items()})
