"""``coseg``, and ``segment``, which applies what it fitted."""

from typing import Annotated, Any

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import (
    AsJson,
    ModelPath,
    Network,
    NetworkPlace,
    Overwrite,
    Recipe,
    Replace,
    StorePath,
    on_cluster,
    show,
    warm_up_workers,
)
from fgvc_dask.cli.summaries import summary_text
from fgvc_dask.pipelines.options import ClusterOptions


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Masks = Annotated[str | None, _option("DIR", "Write PNG masks, 255 on the object.")]
Cutouts = Annotated[str | None, _option("DIR", "Write the objects on transparency.")]
Coco = Annotated[str | None, _option("FILE.json", "Write the masks and boxes in COCO's format.")]
Truth = Annotated[str | None, _option("DIR", "True masks, read only to score.")]
Table = Annotated[str | None, _option("FILE.csv", "Each image's verdict, quality and box.")]


@on_cluster
def coseg(
    images: Annotated[
        str, typer.Argument(metavar="IMAGES", help="A folder of images or of folders, or a CSV.")
    ],
    store: StorePath,
    recipe: Recipe = "default",
    examples: Annotated[
        str | None, _option("DIR", "Your own masks for a few images, laid out as for --masks.")
    ] = None,
    model: Network = None,
    masks: Masks = None,
    cutouts: Cutouts = None,
    coco: Coco = None,
    truth: Truth = None,
    output: Table = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Cut the common object out of unlabelled images, and find those that lack it."""
    warm_up_workers("coseg", where)
    outputs = {"masks": masks, "cutouts": cutouts, "coco": coco, "truth": truth, "output": output}
    options = {"examples": examples, "model": model, "overwrite": overwrite, **outputs, **where}
    summary = fd.coseg(images, store, recipe, **options).metrics
    show({"store": store, **summary}, as_json, summary_text("cosegmentation", summary))


@on_cluster
def segment(
    store: ModelPath,
    images: Annotated[
        list[str], typer.Argument(metavar="IMAGES...", help="Files, folders or a CSV.")
    ],
    group: Annotated[str | None, _option("NAME", "Which group, if the model has several.")] = None,
    model: NetworkPlace = None,
    masks: Masks = None,
    cutouts: Cutouts = None,
    coco: Coco = None,
    truth: Truth = None,
    output: Table = None,
    overwrite: Replace = False,
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Cut a fitted group's object out of new images."""
    outputs = {"masks": masks, "cutouts": cutouts, "coco": coco, "truth": truth, "output": output}
    options = {"group": group, "model": model, "overwrite": overwrite, **outputs, **where}
    summary = fd.segment(store, images, **options).metrics
    text = summary_text("cosegmentation", summary)
    if not any(outputs.values()):
        text += "\nNothing was written: pass --masks, --cutouts, --coco or --output."
    show(summary, as_json, text)
