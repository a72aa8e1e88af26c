"""``train`` and ``update``, which make a classifier."""

from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import (
    AsJson,
    Dataset,
    Network,
    NetworkPlace,
    Overwrite,
    Recipe,
    StorePath,
    on_cluster,
    show,
    warm_up_workers,
)
from fgvc_dask.cli.summaries import summary_text
from fgvc_dask.pipelines.options import ClusterOptions


@on_cluster
def train(
    dataset: Dataset,
    store: StorePath,
    recipe: Recipe = "default",
    model: Network = None,
    boxes: Annotated[bool, typer.Option("--boxes", help="Crop to the data set's boxes.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Train a classifier, or finish a run that was stopped."""
    warm_up_workers("train", where)
    result = fd.train(
        dataset, store, recipe, model=model, boxes=boxes, overwrite=overwrite, **where
    )
    show(
        {"store": store, **result.metrics}, as_json, summary_text("classification", result.metrics)
    )


@on_cluster
def update(
    dataset: Dataset,
    store: StorePath,
    model: NetworkPlace = None,
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Bring a classifier up to date with mended labels and added or removed images."""
    warm_up_workers("update", where)
    summary = fd.update(dataset, store, model=model, **where).metrics
    show({"store": store, **summary}, as_json, summary_text("classification", summary))
