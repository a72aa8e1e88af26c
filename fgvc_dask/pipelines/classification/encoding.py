"""Every image's vector in every channel, in one pass over the images."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from fgvc_dask.pipelines.classification.coders import VECTOR, Coder, vectors
from fgvc_dask.pipelines.classification.extraction import Source
from fgvc_dask.pipelines.classification.splits import Fit, load_labels
from fgvc_dask.pipelines.runs import Block, Output, Run
from fgvc_dask.storage.tables import Column, Table

_Plan = dict[str, tuple[Fit, Coder]]  # by the table's name


def encode_images(
    run: Run, source: Source, coders: Mapping[Fit, Sequence[Coder]]
) -> dict[Fit, list[Table]]:
    """Each fit's table of vectors for each channel."""

    def name(fit: Fit, coder: Coder) -> str:
        return f"{fit.group}/{coder.channel.name}/encoded"

    def output(fit: Fit, coder: Coder) -> Output:
        def labels_seen(block: int) -> list:
            rows = run.rows(block) if coder.channel.projection == "pcca" else ()
            return [_label(fit, row, run.images[row].split) for row in rows]

        settings = [source.key(coder.channel.descriptor), coder.key]
        return Output(
            name(fit, coder), columns(coder, source.lengths), settings, fit.encodes, labels_seen
        )

    plan = {name(fit, coder): (fit, coder) for fit in coders for coder in coders[fit]}
    outputs = [output(fit, coder) for fit, coder in plan.values()]
    tables = run.fill("Encoding images", outputs, _encode, source, plan)
    return {fit: [tables[name(fit, coder)] for coder in coders[fit]] for fit in coders}


def vector_length(coder: Coder, lengths: Mapping[str, int]) -> int:
    channel = coder.channel
    return {
        "fisher": 2 * channel.components * (channel.dimensions + 2 * channel.position),
        "words": channel.components,
        "none": lengths[channel.descriptor],
    }[channel.encoder]


def columns(coder: Coder, lengths: Mapping[str, int]) -> dict[str, Column]:
    return {"vectors": Column(VECTOR, {"feature": vector_length(coder, lengths)}, compress=False)}


def _label(fit: Fit, row: int, split: str) -> int | None:
    """An image's label, if this fit may see it."""
    return int(load_labels(fit.labels).label[row]) if split in fit.splits else None


def _encode(source: Source, plan: _Plan, block: Block) -> dict:
    by_fit, made = defaultdict[Fit, dict[str, Coder]](dict), {}
    for name in block.missing:
        fit, coder = plan[name]
        by_fit[fit][name] = coder
        shape = len(block.rows), vector_length(coder, source.lengths)
        made[name] = np.full(shape, np.nan, VECTOR)
    descriptors = dict.fromkeys(plan[name][1].channel.descriptor for name in block.missing)
    for index, described in enumerate(source.features(block, descriptors)):
        for fit, coders in by_fit.items() if described else ():
            label = _label(fit, block.rows[index], block.images[index].split)
            for name, vector in zip(
                coders, vectors(list(coders.values()), described, label), strict=True
            ):
                made[name][index] = vector
    return {name: {"vectors": rows} for name, rows in made.items()}
