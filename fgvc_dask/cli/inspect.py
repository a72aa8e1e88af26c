"""``info`` and ``report``."""

from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import AsJson, StorePath, show
from fgvc_dask.cli.summaries import describe

_LISTED = 20


def info(
    store: StorePath,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's CRC.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say what a store holds, and whether it is finished."""
    from fgvc_dask.storage.store import Store

    opened = Store.open(store)
    facts = {"store": opened.location, **opened.attributes}
    state = "finished" if opened.finished else "unfinished: run the command that began it again"
    lines = [f"{opened.location}: {facts.get('job', 'a store')}, {state}"]
    if opened.finished:
        lines.append(describe(facts["job"], facts["summary"]))
    if opened.finished and facts["summary"]["left_out"]:
        left_out = [image for image in opened.known_images() if image.error]
        facts["left_out"] = [{"path": image.name, "error": image.error} for image in left_out]
        lines += [f"Left out {image.name}: {image.error}" for image in left_out[:_LISTED]]
    if verify and opened.finished:
        facts["damage"] = opened.damage()
        lines += facts["damage"][:_LISTED] or ["Every file is whole."]
    show(facts, as_json, "\n".join(lines))
    if verify and facts.get("damage") != []:
        raise fd.Error(f"{opened.location} is not whole: run the command that made it again.")


def report(
    store: StorePath,
    output: Annotated[
        str | None, typer.Option(metavar="FILE.html", help="By default, beside the store.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's results as one self-contained web page."""
    written = fd.report(store, output)
    show({"report": written}, as_json, f"Wrote {written}")
