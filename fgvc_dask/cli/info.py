"""``info``."""

from typing import Annotated

import typer

import fgvc_dask as fd
from fgvc_dask.cli.options import AsJson, ModelPath, show
from fgvc_dask.cli.summaries import summary_text

_LISTED = 20


def info(
    store: ModelPath,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's CRC.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say what a store or an exported file holds, and whether it is finished."""
    from fgvc_dask.storage.model_files import ModelFile, open_store_or_file

    opened = open_store_or_file(store)
    facts = {"store": opened.location, **opened.attributes}
    title = f"{opened.location}: {facts.get('job', 'a store')}"
    if isinstance(opened, ModelFile):  # whose CRCs were checked as it was opened
        lines = [f"{title}, exported", summary_text(facts["job"], facts["summary"])]
        facts["damage"] = []
    elif opened.finished:
        lines = [f"{title}, finished", summary_text(facts["job"], facts["summary"])]
        if facts["summary"]["left_out"]:
            left_out = [i for part in opened.image_parts() for i in part.take(~part.usable)]
            facts["left_out"] = [{"path": image.name, "error": image.error} for image in left_out]
            lines += [f"Left out {image.name}: {image.error}" for image in left_out[:_LISTED]]
        if verify:
            facts["damage"] = opened.damage()
    else:
        lines = [f"{title}, unfinished: run the command that began it again"]
    if verify and "damage" in facts:
        lines += facts["damage"][:_LISTED] or ["Every file is whole."]
    show(facts, as_json, "\n".join(lines))
    if verify and facts.get("damage") != []:
        raise fd.Error(f"{opened.location} is not whole: run the command that made it again.")
