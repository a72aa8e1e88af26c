"""From a finished store to what the user asked for: PNG files, a CSV, and scores against truth."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fgvc_dask.errors import Error, UnreadableImage
from fgvc_dask.methods.segmentation.scores import agreement
from fgvc_dask.pipelines.blocks import block_size, in_blocks
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.cosegmentation.groups import VERDICTS
from fgvc_dask.pipelines.cosegmentation.masks import MASKS, MOST_PER_BLOCK
from fgvc_dask.storage import files
from fgvc_dask.storage import masks as png
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.spreadsheets import write_csv
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.tables import Table

Score = tuple[float, float] | str  #: an image's P and J, or why it has none
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export:
    """Called on the finished store. Each folder is absolute, or empty if it is not wanted."""

    images: str  #: as the user named it
    masks: str
    cutouts: str
    truth: str
    output: str

    @classmethod
    def checked(cls, images: Location, *places: Location | None) -> Self:
        export = cls(os.fspath(images), *("" if p is None else files.absolute(p) for p in places))
        png.check_folders(files.absolute(images), export.written, export.truth)
        if export.output and (found := files.entry(export.output)) and found.is_folder:
            raise Error(f"{export.output} is a folder: name a CSV file to write.")
        return export

    @property
    def written(self) -> list[str]:
        return [folder for folder in (self.masks, self.cutouts) if folder]

    @property
    def folders(self) -> list[str]:
        return [*self.written, self.truth] if self.truth else self.written

    def __call__(self, cluster: Cluster, store: Store, images: Sequence[Image]) -> None:
        if self.output:
            self._write_verdicts(store, images)
        if not self.folders:
            return
        usable = [image for image in images if not image.error]
        stems = png.mask_stems(usable)
        png.check_targets(self.written, stems, images)
        items = list(zip(range(len(usable)), usable, stems, strict=True))
        blocks = in_blocks(items, block_size(len(images), MOST_PER_BLOCK))
        title = "Writing PNG files" if self.written else "Scoring"
        results = cluster.map(title, Call(self._export_block, store.stage(MASKS)), blocks)
        for folder in self.written:
            if not files.entry(f"{folder}/{stems[0]}.png"):
                raise Error(f"The workers have a {folder} of their own: name one that all share.")
        if self.truth:
            scores = _summarise(usable, [score for block in results for score in block])
            store.amend(summary=store.attributes["summary"] | scores)

    def _write_verdicts(self, store: Store, images: Sequence[Image]) -> None:
        verdicts = store.stage(VERDICTS).take(range(len(images)), "contains_object", "score")
        root, rows = files.absolute(self.images), []
        for image, kept, score in zip(images, *verdicts.values(), strict=True):
            path = self.images.rstrip("/") + image.path.removeprefix(root)
            verdict = ("", "") if image.error else (str(kept).lower(), round(float(score), 4))
            rows.append((path, image.label, *verdict))
        write_csv(self.output, ("path", "group", "contains_object", "score"), rows)

    def _export_block(self, table: Table, items: Sequence[tuple[int, Image, str]]) -> list[Score]:
        packed = table.take([row for row, _, _ in items], "bits")["bits"]
        scores: list[Score] = []
        for (_, image, stem), bits in zip(items, packed, strict=True):
            mask = png.unpack_mask(bits, image)
            if self.masks:
                png.write_mask(self.masks, stem, mask)
            if self.cutouts:
                png.write_cutout(self.cutouts, stem, image.load().rgb, mask)
            if self.truth:
                try:
                    scores.append(agreement(mask, png.read_truth(self.truth, stem, mask.shape)))
                except UnreadableImage as error:
                    scores.append(str(error))
        return scores


def _summarise(images: Sequence[Image], scores: Sequence[Score]) -> dict[str, Any]:
    """Average over each group's images, and then over the groups."""
    groups, unscored = defaultdict(list), []
    for image, score in zip(images, scores, strict=True):
        if isinstance(score, str):
            unscored.append(f"{image.name}: {score}")
        else:
            groups[image.label].append(score)
    if not groups:
        raise Error(f"No image can be scored ({unscored[0]}): lay out the truth like the images.")
    if unscored:
        log.warning("%d images are not scored, such as %s", len(unscored), unscored[0])
    means = {name: np.mean(values, axis=0).tolist() for name, values in groups.items()}
    p, j = np.mean(list(means.values()), axis=0).tolist()
    by_group = {name: {"P": mean[0], "J": mean[1]} for name, mean in means.items()}
    return {"scored": len(images) - len(unscored), "P": p, "J": j, "by_group": by_group}
