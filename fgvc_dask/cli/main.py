"""The ``fgvc-dask`` program."""

import gc
import sys
from typing import Annotated

import typer

from fgvc_dask import __version__
from fgvc_dask.cli import apply, audit, certificates, coseg, demo, export, info, report, train
from fgvc_dask.cli.terminal import plain, prepare_terminal
from fgvc_dask.errors import Error
from fgvc_dask.pipelines.cluster.launcher import allow_forking

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    train.train,
    audit.audit,
    train.update,
    apply.predict,
    apply.evaluate,
    apply.encode,
    export.export,
    coseg.coseg,
    coseg.segment,
    report.report,
    info.info,
    certificates.certificates,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fgvc-dask {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Tell look-alike things apart in photographs, and cut the common object out of them."""


def main() -> None:
    gc.set_threshold(50_000)  # importing makes many objects, and no garbage
    prepare_terminal()
    allow_forking()
    try:
        app(prog_name="fgvc-dask")
    except Error as error:
        sys.exit(f"Error: {plain(str(error))}")
