"""``export``."""

from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import AsJson, Replace, StorePath, show


def export(
    store: StorePath,
    output: Annotated[str, typer.Option(metavar="MODEL.zip", help="The file to write.")],
    overwrite: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Write a model as one small file, with no paths or pictures, to share or deploy."""
    written = fd.export(store, output, overwrite=overwrite)
    show({"model": written}, as_json, f"Wrote {written}")
