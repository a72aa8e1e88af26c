"""``report``."""

from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import AsJson, Replace, StorePath, show


def report(
    store: StorePath,
    output: Annotated[
        str | None, typer.Option(metavar="FILE.html", help="By default, beside the store.")
    ] = None,
    overwrite: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Write a run's results as one self-contained web page."""
    written = fd.report(store, output, overwrite=overwrite)
    show({"report": written}, as_json, f"Wrote {written}")
