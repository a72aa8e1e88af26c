"""``certificates``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fgvc_dask.cli.options import AsJson, show


def certificates(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    as_json: AsJson = False,
) -> None:
    """Make the TLS certificate and Dask settings for a cluster of your own."""
    from fgvc_dask.pipelines.cluster.certificates import write_certificates

    settings = str(write_certificates(folder))
    text = f"For the scheduler, workers and client: export DASK_CONFIG={shlex.quote(settings)}"
    show({"dask_config": settings}, as_json, text)
