"""``predict``, ``encode`` and ``evaluate``, which apply a classifier."""

import logging
from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import (
    AsJson,
    Dataset,
    ModelPath,
    NetworkPlace,
    Overwrite,
    Replace,
    on_cluster,
    show,
    warm_up_workers,
)
from fgvc_dask.cli.summaries import evaluation_text, summary_text, table_text
from fgvc_dask.pipelines.options import ClusterOptions

Images = Annotated[list[str], typer.Argument(metavar="IMAGES...", help="Files, folders or a CSV.")]
Cropped = Annotated[
    bool, typer.Option("--cropped", help="For a model trained with boxes: the images are cropped.")
]
log = logging.getLogger(__name__)


@on_cluster
def predict(
    store: ModelPath,
    images: Images,
    output: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Not to stdout.")] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Classes for each image.")] = 1,
    heatmaps: Annotated[
        str | None, typer.Option(metavar="DIR", help="Draw where each label's evidence lies.")
    ] = None,
    cropped: Cropped = False,
    model: NetworkPlace = None,
    overwrite: Replace = False,
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Label images, as CSV with the columns path, label, probability and error."""
    options = {"cropped": cropped, "model": model, "overwrite": overwrite, **where}
    rows = fd.predict(store, images, output, top=top, heatmaps=heatmaps, **options)
    failed = [row for row in rows if row.error]
    if failed:
        example = failed[0].path, failed[0].error
        log.warning("%d images have no label, such as %s: %s", len(failed), *example)
    result = {"predictions": [row._asdict() for row in rows], "left_out": len(failed)}
    show(result, as_json, table_text(rows[0]._fields, rows, output))


@on_cluster
def encode(
    store: ModelPath,
    images: Images,
    output: Annotated[str, typer.Option(metavar="NEW_STORE", help="Where the vectors go.")],
    cropped: Cropped = False,
    model: NetworkPlace = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Write images' embeddings and vectors into a new store, for search or clustering."""
    warm_up_workers("encode", where)
    options = {"cropped": cropped, "model": model, "overwrite": overwrite, **where}
    summary = fd.encode(store, images, output, **options).metrics
    show({"store": output, **summary}, as_json, summary_text("encoding", summary))


@on_cluster
def evaluate(
    store: ModelPath,
    dataset: Dataset,
    output: Annotated[
        str | None, typer.Option(metavar="FILE.csv", help="Each true and predicted label.")
    ] = None,
    cropped: Cropped = False,
    model: NetworkPlace = None,
    overwrite: Replace = False,
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Score a classifier on labelled images: on their test split, if they have one."""
    options = {"cropped": cropped, "model": model, "overwrite": overwrite, **where}
    summary = fd.evaluate(store, dataset, output, **options)
    show(summary, as_json, evaluation_text(summary))
