"""``demo``."""

from pathlib import Path
from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import (
    AsJson,
    Scheduler,
    SchedulerFile,
    Wait,
    Workers,
    cluster_options,
    show,
)
from fgvc_dask.cli.summaries import summary_text

_MARKER = ".fgvc-dask-demo"


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")] = Path(
        "fgvc-demo"
    ),
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    scheduler_file: SchedulerFile = None,
    wait: Wait = None,
) -> None:
    """Run both jobs on small photographs that need no download."""
    from fgvc_dask.pipelines.cluster.connect import connect
    from fgvc_dask.storage import files, samples

    where = cluster_options(workers, scheduler, scheduler_file, wait)
    root = files.absolute(folder)
    if files.entries(root) and not files.entry(f"{root}/{_MARKER}"):
        raise fd.Error(f"{root} already holds something else: name a new folder for the demo.")
    files.write(f"{root}/{_MARKER}", b"")
    samples.write_surfaces(f"{root}/surfaces")
    samples.write_scenes(f"{root}/scenes", f"{root}/truth")

    with connect(where) as client:
        shared = {"client": client, "wait": wait, "overwrite": True}
        trained = fd.train(folder / "surfaces", folder / "surfaces.zarr", "paper", **shared)
        outputs = {name: folder / name for name in ("masks", "cutouts", "truth")}
        cut = fd.coseg(folder / "scenes", folder / "scenes.zarr", **outputs, **shared)

    results, paragraphs = {}, []
    for result in (trained, cut):
        job, report = result.store.attributes["job"], fd.report(result.store.location)
        results[job] = {"store": result.store.location, "report": report, **result.metrics}
        paragraphs.append(f"{job.title()}\n{summary_text(job, result.metrics)}\nOpen {report}")
    show(results, as_json, "\n\n".join(paragraphs))
