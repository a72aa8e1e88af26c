"""The options and the way of printing that commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fgvc_dask import _HOMES
from fgvc_dask.cli.terminal import plain
from fgvc_dask.pipelines.cluster.launcher import warm_up
from fgvc_dask.pipelines.options import ClusterOptions, given


def _where(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Cluster", **settings)


StorePath = Annotated[str, typer.Argument(metavar="STORE", help="The Zarr store: a path or URL.")]
ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A store, or a file from export.")]
Dataset = Annotated[
    str, typer.Argument(metavar="DATASET", help="Class folders, train/test folders or a CSV.")
]
Recipe = Annotated[
    str, typer.Option(metavar="R", help="default, deep, paper, hybrid (to train) or a TOML file.")
]
Network = Annotated[
    str | None, typer.Option(metavar="NAME", help="Another network: a hub name, or a folder.")
]
NetworkPlace = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where to fetch or find the model's network.")
]
Replace = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that are not this command's own output.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a finished store, reusing what is still valid.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
_CLUSTER_OPTIONS = {
    "workers": Annotated[
        int | None, _where("Processes to start here; by default one a core.", min=1)
    ],
    "scheduler": Annotated[str | None, _where("A running Dask scheduler.", metavar="ADDRESS")],
    "scheduler_file": Annotated[
        str | None, _where("The file that a scheduler wrote.", metavar="FILE")
    ],
    "wait": Annotated[
        float | None, _where("Seconds to wait with no workers; 30 by default.", min=0)
    ],
}


def on_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the cluster's options, which reach it together as its argument ``where``."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        chosen: Any = {name: arguments.pop(name) for name in _CLUSTER_OPTIONS}
        where = given(chosen)
        if len(where.keys() - {"wait"}) > 1:
            raise typer.BadParameter("give only one of --workers, --scheduler and --scheduler-file")
        command(**arguments, where=where)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "where"]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _CLUSTER_OPTIONS.items()
    ]
    vars(with_options)["__signature__"] = inspect.Signature([*own, *shared])
    with_options.__annotations__ = {p.name: p.annotation for p in (*own, *shared)}
    return with_options


def warm_up_workers(job: str, where: ClusterOptions) -> None:
    """Give local workers a head start on a job, such as ``train``, before it is imported here."""
    warm_up(f"fgvc_dask.{_HOMES[job]}", where)


def show(result: dict[str, Any], as_json: bool, text: str) -> None:
    print(json.dumps(result) if as_json else plain(text))
