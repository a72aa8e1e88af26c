"""``demo``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import (
    AsJson,
    on_cluster,
    show,
    warm_up_workers,
)
from fgvc_dask.cli.summaries import summary_text
from fgvc_dask.pipelines.options import ClusterOptions

_MARKER = ".fgvc-dask-demo"
_LOOP = """The loop
A tile of brick was put among those of the moon, as {planted}.
First on the audit's list: {worst[path]}, which looks like {worst[suggestion]}.
With that mended and the model updated and exported, a new tile of brick is {known[label]} at \
{known[probability]:.0%}.
A page of text, which is none of the classes, gets {stranger[probability]:.0%}."""


@on_cluster
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")] = Path(
        "fgvc-demo"
    ),
    as_json: AsJson = False,
    *,
    where: ClusterOptions,
) -> None:
    """Run both jobs, and a turn of the loop, on small photographs that need no download."""
    warm_up_workers("train", where)
    from fgvc_dask.cli import demo_pictures
    from fgvc_dask.pipelines.cluster.connect import connect
    from fgvc_dask.storage import files

    root = files.absolute(folder)
    if files.entries(root) and not files.entry(f"{root}/{_MARKER}"):
        raise fd.Error(f"{root} already holds something else: name a new folder for the demo.")
    files.write(f"{root}/{_MARKER}", b"")
    demo_pictures.write_surfaces(f"{root}/surfaces")
    demo_pictures.write_scenes(f"{root}/scenes", f"{root}/truth")

    with connect(where) as client:
        cluster = {"client": client, "wait": where.get("wait")}
        trained, loop = _train_audit_and_update(root, cluster)
        outputs = {name: folder / name for name in ("masks", "cutouts", "truth")}
        cut = fd.coseg(
            folder / "scenes", folder / "scenes.zarr", **outputs, overwrite=True, **cluster
        )

    results, paragraphs = {"loop": loop}, [_LOOP.format(**loop)]
    for result in (trained, cut):
        job, report = result.store.attributes["job"], fd.report(result.store.location)
        results[job] = {"store": result.store.location, "report": report, **result.metrics}
        paragraphs.append(f"{job.title()}\n{summary_text(job, result.metrics)}\nOpen {report}")
    show(results, as_json, "\n\n".join(paragraphs))


def _train_audit_and_update(root: str, cluster: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Plant a wrong label, find and mend it, and show the exported model a stranger."""
    from fgvc_dask.cli import demo_pictures
    from fgvc_dask.storage import files

    dataset, store = f"{root}/surfaces", f"{root}/surfaces.zarr"
    right, wrong = f"{dataset}/train/brick/00.png", f"{dataset}/train/moon/planted.png"
    files.move(right, wrong)
    fd.train(dataset, store, "paper", overwrite=True, **cluster)
    worst = fd.audit(store)[0]
    files.move(wrong, right)
    updated = fd.update(dataset, store, **cluster)
    model = fd.export(store, f"{root}/surfaces.zip", overwrite=True)
    known, stranger = fd.predict(model, [f"{dataset}/test/brick/00.png", demo_pictures.stranger()])
    rows = {"worst": worst, "known": known, "stranger": stranger}
    return updated, {"planted": wrong} | {name: row._asdict() for name, row in rows.items()}
