"""``coseg``."""

from typing import Annotated, Any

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
from fgvc_dask.cli.summaries import summary_text


def _folder(text: str) -> Any:
    return typer.Option(metavar="DIR", help=text)


def coseg(
    images: Annotated[
        str, typer.Argument(metavar="IMAGES", help="A folder of images, or of such folders.")
    ],
    store: StorePath,
    recipe: Recipe = "default",
    masks: Annotated[str | None, _folder("Write PNG masks, 255 on the object.")] = None,
    cutouts: Annotated[str | None, _folder("Write the objects on transparency.")] = None,
    truth: Annotated[str | None, _folder("True masks, read only to score.")] = None,
    output: Annotated[
        str | None, typer.Option(metavar="FILE.csv", help="Which images contain the object.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
    wait: Wait = None,
) -> None:
    """Cut the common object out of unlabelled images, and find those that lack it."""
    where = cluster_options(workers, scheduler, scheduler_file, wait)
    summary = fd.coseg(
        images,
        store,
        recipe,
        masks=masks,
        cutouts=cutouts,
        truth=truth,
        output=output,
        overwrite=overwrite,
        **where,
    ).metrics
    show({"store": store, **summary}, as_json, summary_text("cosegmentation", summary))
