"""Each group's model, fitted on a bounded sample of it and on its examples."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fgvc_dask.errors import DamagedStore
from fgvc_dask.methods.segmentation.lessons import MOST_EXAMPLES
from fgvc_dask.models.cosegmentation.cosegmenter import Cosegmenter, group_fields, method_of
from fgvc_dask.models.cosegmentation.method import Marked, Method
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.cosegmentation.examples import load_example
from fgvc_dask.pipelines.cosegmentation.graphs import as_columns, graph_key
from fgvc_dask.pipelines.cosegmentation.saved import GROUPS, MODELS
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.image_tables import read_images
from fgvc_dask.storage.stages import Stage, cached_arrays, number_of
from fgvc_dask.storage.tables import Layout, Row, Table
from fgvc_dask.storage.truth import TrueMask

_IMAGES_PER_TASK = 32  # small groups share a task until their samples add up to this


@dataclass(frozen=True)
class Groups:
    """Which rows each group has, and where its model is. Cheap to send to a worker."""

    index: Stage
    models: Table

    def bounds(self) -> np.ndarray:
        """Group ``g`` has the rows from ``bounds[g]`` to ``bounds[g + 1]``."""
        return cached_arrays(self.index)["bounds"]

    def numbers(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """The group of each usable row."""
        return np.searchsorted(self.bounds(), rows, side="right") - 1

    def for_rows(self, values: np.ndarray, rows: int) -> np.ndarray:
        """Each group's value for each of its rows, and 0 for the images that are left out."""
        repeated = np.repeat(values, np.diff(self.bounds()))
        return np.pad(repeated, (0, rows - len(repeated)))

    def cosegmenters(self, method: Method, rows: Sequence[int]) -> Iterator[Cosegmenter]:
        """That of each usable row's group."""
        models = self.models.rows(self.numbers(rows))
        return (Cosegmenter(method, model) for model in models)


class _Order(NamedTuple):
    """What one group's model is made from."""

    sample: np.ndarray  #: rows
    examples: dict[int, TrueMask]  #: by row
    earlier: int  #: its row in the finished result's models, or −1


def arrange(images: Catalogue) -> None:
    """Group by group, and then the images that are left out."""
    order = np.argsort(images.name, kind="stable")
    for column in (images.label, ~images.usable):
        order = order[np.argsort(column[order], kind="stable")]
    images.reorder(order)


def fit_groups(
    run: Run, recipe: Recipe, graphs: Table, examples: Mapping[int, TrueMask]
) -> tuple[Groups, np.ndarray]:
    """Fit the models that the store lacks. Also returns the key of what each was made from."""
    index = _save_index(run)
    bounds, contents = cached_arrays(index)["bounds"], run.images.pixel_keys()
    taught = _examples_by_group(examples, bounds, contents)
    samples = [
        _sample(contents, start, stop, recipe.group.sample)
        for start, stop in itertools.pairwise(bounds)
    ]
    settings = [recipe.method, recipe.group.model_dump(), graph_key(recipe)]
    keys = np.zeros(len(samples), np.uint64)
    for group, (sample, masks) in enumerate(zip(samples, taught, strict=True)):
        digests = [mask.digest for mask in masks.values()]
        keys[group] = number_of(settings, contents[sample], contents[list(masks)], digests)

    per_task = max(_IMAGES_PER_TASK * len(samples) // sum(map(len, samples)), 1)
    columns = as_columns(group_fields(method_of(recipe)))
    layout = Layout(
        columns, len(keys), per_task, dict(enumerate(in_blocks(keys, per_task))), "group"
    )
    models = run.table(MODELS, layout, keys)
    earlier, sources = run.earlier(MODELS, keys)
    orders = list(map(_Order, samples, taught, sources.tolist()))
    fit = Call(_Fitting(recipe, run.catalogue, graphs, models, earlier).fit_block)
    run.cluster.map("Fitting groups", fit, enumerate(in_blocks(orders, per_task)))
    return Groups(index, models), keys


def _save_index(run: Run) -> Stage:
    labels = run.images.label[run.images.usable]
    starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
    names, bounds = labels[starts], np.append(starts, len(labels))
    index = run.stage(GROUPS, names, bounds)
    if not index.done():
        index.save({"name": (["group"], names), "bounds": (["boundary"], bounds)})
    return index


def _sample(contents: np.ndarray, start: int, stop: int, size: int) -> np.ndarray:
    """The rows of distinct pictures, drawn by their digests, whatever their files are named."""
    _, first = np.unique(contents[start:stop], return_index=True)
    return start + first[:size]


def _examples_by_group(
    examples: Mapping[int, TrueMask], bounds: np.ndarray, contents: np.ndarray
) -> list[dict[int, TrueMask]]:
    """Those that each group learns from, drawn as its sample is."""
    taught: list[dict[int, TrueMask]] = [{} for _ in bounds[1:]]
    for row in sorted(examples, key=contents.__getitem__):
        of_group = taught[np.searchsorted(bounds, row, side="right") - 1]
        if len(of_group) < MOST_EXAMPLES:
            of_group[row] = examples[row]
    return taught


@dataclass(frozen=True)
class _Fitting:
    recipe: Recipe
    catalogue: Table
    graphs: Table
    models: Table
    earlier: Table | None

    def fit_block(self, numbered: tuple[int, Sequence[_Order]]) -> None:
        block, orders = numbered
        if self.models.has(block):
            return
        method = method_of(self.recipe)
        columns = as_columns(group_fields(method))
        fitted = [self._copied(order, *columns) or self._fit(method, order) for order in orders]
        self.models.write_rows(block, columns, fitted)

    def _copied(self, order: _Order, *names: str) -> Row:
        if self.earlier and order.earlier >= 0:
            with suppress(DamagedStore):
                return self.earlier.rows([order.earlier], *names)[0]
        return {}

    def _fit(self, method: Method, order: _Order) -> Row:
        if not method.learns_from_group:
            return Cosegmenter.fit(method, self.graphs.rows(order.sample, "signature")).group
        images = read_images(self.catalogue, order.examples)
        masks = map(load_example, order.examples.values(), images)
        examples = list(map(Marked.of, self.graphs.rows(order.examples), masks))
        return Cosegmenter.fit(method, self.graphs.rows(order.sample), examples).group
