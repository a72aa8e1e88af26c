"""``train``, ``predict`` and ``encode``."""

import logging
from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import (
    AsJson,
    Overwrite,
    Recipe,
    Scheduler,
    SchedulerFile,
    StorePath,
    Wait,
    Workers,
    cluster_options,
    show,
)
from fgvc_dask.cli.summaries import describe

Images = Annotated[list[str], typer.Argument(metavar="IMAGES...", help="Files, folders or a CSV.")]
Cropped = Annotated[
    bool, typer.Option("--cropped", help="For a model trained with boxes: the images are cropped.")
]
log = logging.getLogger(__name__)


def train(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="Class folders, train/test folders or a CSV.")
    ],
    store: StorePath,
    recipe: Recipe = "default",
    boxes: Annotated[bool, typer.Option("--boxes", help="Crop to the data set's boxes.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
    wait: Wait = None,
) -> None:
    """Train a classifier, or finish a run that was stopped."""
    where = cluster_options(workers, scheduler, scheduler_file, wait)
    summary = fd.train(dataset, store, recipe, boxes=boxes, overwrite=overwrite, **where).metrics
    show({"store": store, **summary}, as_json, describe("classification", summary))


def predict(
    store: StorePath,
    images: Images,
    output: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Not to stdout.")] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Classes for each image.")] = 1,
    heatmaps: Annotated[
        str | None, typer.Option(metavar="DIR", help="Draw where each label's evidence lies.")
    ] = None,
    cropped: Cropped = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
    wait: Wait = None,
) -> None:
    """Label images, as CSV with the columns path, label, probability and error."""
    from fgvc_dask.storage.spreadsheets import to_csv

    where = cluster_options(workers, scheduler, scheduler_file, wait)
    rows = fd.predict(store, images, output, top=top, heatmaps=heatmaps, cropped=cropped, **where)
    failed = [row for row in rows if row.error]
    if failed:
        log.warning("%d images have no label, such as %s: %s", len(failed), *failed[0][::3])
    text = f"Wrote {len(rows):,} rows to {output}"
    if output is None:
        text = to_csv(rows[0]._fields, rows, line_end="\n").removesuffix("\n")
    show({"predictions": [row._asdict() for row in rows], "left_out": len(failed)}, as_json, text)


def encode(
    store: StorePath,
    images: Images,
    output: Annotated[str, typer.Option(metavar="NEW_STORE", help="Where the vectors go.")],
    cropped: Cropped = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
    wait: Wait = None,
) -> None:
    """Write images' vectors into a new store, for clustering or search."""
    where = cluster_options(workers, scheduler, scheduler_file, wait)
    summary = fd.encode(
        store, images, output, cropped=cropped, overwrite=overwrite, **where
    ).metrics
    show({"store": output, **summary}, as_json, describe("encoding", summary))
