"""Fit each channel's projection and codebook, from covariances that are reduced by tree."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods.moments import Moments
from fgvc_dask.models import vectorisers
from fgvc_dask.models.vectorisers import Pool, Pooling
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.classification.description import (
    Description,
    Sample,
    as_features,
    descriptor_tables,
    draw,
)
from fgvc_dask.pipelines.classification.fits import Fit
from fgvc_dask.pipelines.classification.splits import load_labels
from fgvc_dask.pipelines.cluster.tasks import task, tree
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.storage.image_tables import read_images
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Table

_POOL = 2**17  # descriptors that codebooks are fitted on, at most
_IMAGES_PER_LEAF = 64


@dataclass(frozen=True)
class _Summary:
    """Of some images' descriptors."""

    moments: tuple[Moments, ...]  #: of each half of the folds
    pool: Pool  #: a bounded sample
    halves: np.ndarray  #: of the pool's descriptors

    def learned_by(self, fit: Fit) -> tuple[Moments, Pool]:
        even, odd = self.moments
        if not fit.channel.is_supervised:
            both = even + odd
            one_class = Moments(both.counts.sum()[None], both.sums.sum(axis=0)[None], both.products)
            return one_class, self.pool._replace(labels=np.zeros_like(self.pool.labels))
        kept = self.halves != fit.without_half
        if kept.all() or not kept.any():  # with all in one half, no image is scored by this fit
            return even + odd, self.pool
        return even if fit.without_half else odd, Pool(*(column[kept] for column in self.pool))


def fit_codebooks(run: Run, description: Description, tables: dict[str, Table]) -> tuple[Fit, ...]:
    """Every fit of every channel that has a projection and a codebook."""
    channels = [channel for channel in description.recipe.channels if channel.is_fitted]
    fits = [_with_stages(run, description, fit) for c in channels for fit in Fit.all_of(c)]
    leaf_size = max(_IMAGES_PER_LEAF, run.block_size)
    parts, tasks = in_blocks(range(description.sample.images), leaf_size), []
    for name, table in descriptor_tables(tables, channels).items():
        has_all = description.keeps_all(name)
        source = _Source(table, run.catalogue, description.labels, description.sample, has_all)
        summary = tree(_merge, [task(source.summarise, rows) for rows in parts])
        takers = [fit for fit in fits if fit.channel.descriptor == name and not _is_done(fit)]
        tasks += [task(_fit, fit, after=[summary]) for fit in takers]
    run.cluster.compute("Fitting projections and codebooks", tasks)
    return tuple(fits)


def keep_codebooks(run: Run, description: Description) -> tuple[Fit, ...]:
    """The fits of the store's finished result."""
    channels = [channel for channel in description.recipe.channels if channel.is_fitted]
    return tuple(
        dataclasses.replace(
            fit,
            projection=run.keep(f"{fit.group}/projection"),
            codebook=run.keep(f"{fit.group}/codebook"),
        )
        for channel in channels
        for fit in Fit.all_of(channel)
    )


def _with_stages(run: Run, description: Description, fit: Fit) -> Fit:
    sample = description.sample
    made_from = [
        vectorisers.VERSION,
        fit.channel.encoding,
        description.settings(fit.channel.descriptor),
        run.contents[: sample.images],
        sample.quota,
    ]
    if fit.channel.is_supervised and description.labels:
        labels, rows = load_labels(description.labels), slice(sample.images)
        made_from += [labels.classes, labels.label[rows], labels.fold[rows] % 2, fit.without_half]
    projection = run.stage(f"{fit.group}/projection", made_from)
    codebook = run.stage(f"{fit.group}/codebook", made_from)
    return dataclasses.replace(fit, projection=projection, codebook=codebook)


def _is_done(fit: Fit) -> bool:
    return all(stage and stage.done() for stage in (fit.projection, fit.codebook))


@dataclass(frozen=True)
class _Source:
    descriptors: Table
    catalogue: Table
    labels: Stage | None  #: none if no channel is supervised
    sample: Sample
    has_all: bool  #: of each image's descriptors, and not only its share of the sample

    def summarise(self, rows: range) -> _Summary:
        features = list(map(as_features, self.descriptors.rows(rows)))
        if self.has_all:
            pairs = zip(features, read_images(self.catalogue, rows), strict=True)
            features = [draw(whole, image, self.sample.quota) for whole, image in pairs]
        sizes = [len(image.xy) for image in features]
        values = np.concatenate([image.values for image in features])
        xy = np.concatenate([image.xy for image in features])
        labels, halves, n_classes = self._labels(rows)
        labels, halves = np.repeat(labels, sizes), np.repeat(halves, sizes)
        moments = [Moments.of(values[halves == h], labels[halves == h], n_classes) for h in (0, 1)]
        share = math.ceil(_POOL / self.sample.images)
        pooled = np.concatenate([np.arange(size) < share for size in sizes])
        pool = Pool(values[pooled], xy[pooled], labels[pooled])
        return _Summary(tuple(moments), pool, halves[pooled])

    def _labels(self, rows: range) -> tuple[np.ndarray, np.ndarray, int]:
        """Each row's class and half, and the number of classes."""
        if not self.labels:
            return np.zeros(len(rows), int), np.zeros(len(rows), int), 1
        labels = load_labels(self.labels)
        return labels.label[rows], labels.fold[rows] % 2, len(labels.classes)


def _merge(first: _Summary, *others: _Summary) -> _Summary:
    moments = [sum((other.moments[h] for other in others), first.moments[h]) for h in (0, 1)]
    pools = [summary.pool for summary in (first, *others)]
    pool = Pool(*map(np.concatenate, zip(*pools, strict=True)))
    halves = np.concatenate([summary.halves for summary in (first, *others)])
    return _Summary(tuple(moments), pool, halves)


def _fit(fit: Fit, summary: _Summary) -> None:
    assert fit.projection and fit.codebook
    projection, codebook = Pooling.fit(fit.channel, *summary.learned_by(fit)).arrays()
    fit.projection.save(projection)
    fit.codebook.save(codebook)
