"""Fit each channel's projection and codebook, from the descriptors in the store."""

import dataclasses
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods import projections
from fgvc_dask.methods.encoders import sample_size
from fgvc_dask.methods.moments import Moments
from fgvc_dask.pipelines.classification import extraction
from fgvc_dask.pipelines.classification.coders import ENCODERS, Coder
from fgvc_dask.pipelines.classification.extraction import Source
from fgvc_dask.pipelines.classification.splits import Fit, load_labels
from fgvc_dask.pipelines.cluster.tasks import task, tree
from fgvc_dask.pipelines.inventory import in_blocks
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.classification import Channel
from fgvc_dask.storage.store import read_images
from fgvc_dask.storage.tables import Table

_POOL = 100_000  # descriptors that codebooks are fitted on, at most
_LEAVES = 256
_IMAGES_PER_LEAF = 256


@dataclass(frozen=True)
class _Summary:
    """Of some images' descriptors: their moments, and a bounded pool of them."""

    moments: Moments
    pool: tuple[np.ndarray, ...]  #: values, positions and labels

    def __add__(self, other: "_Summary") -> "_Summary":
        pool = map(np.concatenate, zip(self.pool, other.pool, strict=True))
        return _Summary(self.moments + other.moments, tuple(pool))


_BySplit = dict[str, _Summary]


def fit_coders(run: Run, source: Source, fits: Sequence[Fit]) -> dict[Fit, list[Coder]]:
    """Every channel's coder in every fit. The last fit is the one that learns from most images."""
    coders = {fit: [_coder(run, source, fit, c) for c in source.recipe.channels] for fit in fits}
    final, tasks = fits[-1], []
    blocks = run.blocks(range(len(final.rows)))
    per_leaf = max(-(-len(blocks) // _LEAVES), _IMAGES_PER_LEAF // run.block_size)
    for name in source.recipe.used:
        leaves = [
            task(_summarise, source, name, run.table, final, [(b, run.rows(b)) for b in part])
            for part in in_blocks(blocks, per_leaf)
        ]
        summary = tree(_merge, leaves)
        tasks += [
            task(_fit, coder, fit.splits, after=[summary])
            for fit in fits
            for coder in coders[fit]
            if coder.channel.descriptor == name and not _done(coder)
        ]
    run.cluster.compute("Fitting projections and codebooks", tasks)
    return coders


def _coder(run: Run, source: Source, fit: Fit, channel: Channel) -> Coder:
    if channel.projection == "none":
        return Coder(channel)
    group, data = (
        f"{fit.group}/{channel.name}",
        [source.key(channel.descriptor), source.quota, fit.key],
    )
    axes = channel.model_dump(include={"projection", "dimensions", "alpha", "beta"})
    words = channel.model_dump(include={"name", "position", "encoder", "components"})
    return Coder(
        channel,
        run.stage(f"{group}/projection", data, axes),
        run.stage(f"{group}/codebook", data, axes, words, _pool_share(source, fit)),
    )


def _done(coder: Coder) -> bool:
    return all(stage.done() for stage in (coder.projection, coder.codebook) if stage)


def _pool_share(source: Source, fit: Fit) -> float:
    """How many descriptors an image gives to the pool, on average."""
    return _POOL / len(load_labels(fit.labels).rows("train", "validation", "holdout"))


def _summarise(
    source: Source, name: str, table: Table, final: Fit, blocks: Sequence[tuple[int, range]]
) -> _BySplit:
    labels, share, parts = load_labels(final.labels), _pool_share(source, final), list[_BySplit]()
    for block, rows in blocks:
        columns = source.stored[name].read(block)
        drawn, pooled = defaultdict(list), defaultdict(list)
        for index, image in enumerate(read_images(table, rows)):
            if image.error or image.split not in final.splits:
                continue
            features = extraction.from_columns(columns, index)
            if extraction.keeps_all(source.recipe.descriptors[name]):
                features = extraction.sample(features, image, source.quota)
            y = np.full(len(features.values), labels.label[rows[index]])
            given = int(share + image.rng().random())
            drawn[image.split].append((features.values, y))
            pooled[image.split].append((features.values[:given], features.xy[:given], y[:given]))
        summaries = {}
        for split, pool in pooled.items():
            x, y = _joined(drawn[split])
            summaries[split] = _Summary(Moments.of(x, y, len(labels.classes)), _joined(pool))
        parts = [_merge(*parts, summaries)]
    return parts[0]


def _joined(rows: Sequence[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.concatenate, zip(*rows, strict=True)))


def _merge(*parts: _BySplit) -> _BySplit:
    merged: _BySplit = {}
    for part in parts:
        for split, summary in part.items():
            merged[split] = merged[split] + summary if split in merged else summary
    return merged


def _fit(coder: Coder, splits: Sequence[str], by_split: _BySplit) -> None:
    assert coder.projection and coder.codebook
    first, *rest = (by_split[split] for split in splits if split in by_split)
    summary, channel = sum(rest, first), coder.channel
    if channel.projection == "pca":
        projection = projections.pca(summary.moments, channel.dimensions)
    else:
        projection = projections.cca(summary.moments, channel.dimensions, channel.alpha)
    arrays = {
        "mean": (["value"], projection.mean),
        "axes": (["value", "dimension"], projection.axes),
        "correlations": (["dimension"], projection.correlations),
        "class_scores": (["class", "dimension"], projection.class_scores),
    }
    if channel.projection == "pcca":
        posterior = projections.Posterior(projection, channel.beta)
        arrays["variance_given_x"] = ["dimension"], posterior.variance_given_x
        arrays["variance_given_xy"] = ["dimension"], posterior.variance_given_xy
    if not coder.projection.done():
        coder.projection.save(arrays)

    rng = np.random.default_rng(zlib.crc32(channel.name.encode()))
    chosen = rng.permutation(len(summary.pool[0]))[: sample_size(channel.components)]
    values, xy, labels = (column[chosen] for column in summary.pool)
    points = coder.points(projection.scores(values), xy, labels)
    encoder = ENCODERS[channel.encoder].fit(points, channel.components, rng)
    dims = ["component", "dimension"]
    coder.codebook.save(
        {name: (dims[: a.ndim], a) for name, a in dataclasses.asdict(encoder).items()}
    )
