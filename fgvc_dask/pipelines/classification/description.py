"""The passes over the pixels: descriptors for the codebooks, and then every image's vectors.

Each is a bag of blocks of images. The sample's descriptors are computed again in the second, as
keeping them all for it takes about as long.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods import copies
from fgvc_dask.methods.object_finder import MAP_SIZE
from fgvc_dask.models import vectorisers
from fgvc_dask.models.describer import Describer, description_settings
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.pipelines.blocks import Block, power_of_two_within
from fgvc_dask.pipelines.classification.finders import load_finders
from fgvc_dask.pipelines.classification.fits import Fit, load_vectoriser
from fgvc_dask.pipelines.classification.origins import labels_shown
from fgvc_dask.pipelines.classification.pixels import in_box
from fgvc_dask.pipelines.runs import Output, Run
from fgvc_dask.recipes.channels import Channel
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.pictures import Picture
from fgvc_dask.storage.stages import Stage
from fgvc_dask.storage.tables import Column, Row, Table

MAPS, FINGERPRINTS = "foreground/maps", "fingerprints"
_DESCRIPTORS = "descriptors/"
_FINGERPRINT_PIXELS = 160**2
_SHOWS_AN_IMAGE = 128  # descriptors, whose mean differs less by chance than images do


@dataclass(frozen=True)
class Sample:
    """The descriptors that codebooks are fitted on: ``quota`` from each of the first ``images``."""

    images: int = 0
    quota: int = 0

    @classmethod
    def for_recipe(cls, recipe: Recipe, learned: int, classes: int) -> Sample:
        """Supervised axes need to see every class well. Others need only a few hundred images."""
        if not any(channel.is_fitted for channel in recipe.channels):
            return cls()
        images = min(learned, max(20_000, 10 * classes) if recipe.is_supervised else 256)
        wanted = max(2**17 // images, _SHOWS_AN_IMAGE)
        share = power_of_two_within(min(wanted, 10**6 // images))
        return cls(images, min(max(share, 8), 1024))


@dataclass(frozen=True)
class Description:
    """What is made of each image, as far as that has been fitted. Cheap to send to a worker."""

    recipe: Recipe
    finders: Stage | None
    sample: Sample
    fitted: tuple[Fit, ...] = ()
    labels: Stage | None = None  #: and the next, for PCCA, which is shown training images' labels
    origin: Stage | None = None

    @property
    def fits(self) -> list[Fit]:
        direct = [Fit(channel) for channel in self.recipe.channels if not channel.is_fitted]
        return [*direct, *self.fitted]

    def describe(self, run: Run, title: str, until: int = 0) -> dict[str, Table]:
        """Make all that can be made so far, of every image or of the rows ``until`` one."""
        outputs = [self._descriptors(run, name) for name in self._stored_descriptors]
        outputs += [self._vectors(run, fit) for fit in self.fits]
        fingerprint = Column(np.uint8, {"cell": copies.FINGERPRINT_LENGTH}, compress=False)
        made_from = [copies.VERSION, self.recipe.enough_pixels]
        outputs.append(Output(FINGERPRINTS, {"fingerprint": fingerprint}, made_from))
        if self.recipe.needs_map:
            column = Column(np.uint8, {"y": MAP_SIZE, "x": MAP_SIZE})
            outputs.append(Output(MAPS, {"map": column}, self._map_settings))
        return run.fill(title, outputs, self._describe_block, until=until)

    def settings(self, descriptor: str) -> list:
        """All but the image that a descriptor's values depend on."""
        needs_map = self.recipe.descriptors[descriptor].needs_map
        return [description_settings(self.recipe, descriptor), needs_map and self._map_settings]

    @property
    def _map_settings(self) -> list:
        network = self.recipe.foreground
        by_network = network and description_settings(self.recipe, network)
        return [by_network, self.finders and self.finders.key]

    @property
    def _stored_descriptors(self) -> list[str]:
        pooled = {c.descriptor for c in self.recipe.channels if c.is_fitted}
        return [name for name in sorted(pooled) if self.sample.images or self.keeps_all(name)]

    def keeps_all(self, descriptor: str) -> bool:
        return self.recipe.descriptors[descriptor].keep == "all"

    def _descriptors(self, run: Run, name: str) -> Output:
        settings, keeps_all = self.recipe.descriptors[name], self.keeps_all(name)
        most = settings.most if keeps_all else min(settings.most, self.sample.quota)
        length = {"value": settings.length}
        columns = {
            "values": Column(np.dtype(settings.dtype), length, "descriptor", most, compress=False),
            "xy": Column(np.float32, {"axis": 2}, "descriptor", most),
            "weights": Column(np.float32, {}, "descriptor", most),
            "window": Column(np.float32, {"side": 4}),
        }
        wanted = None if keeps_all else np.arange(len(run.images)) < self.sample.images
        made_from = [self.settings(name), keeps_all or self.sample.quota]
        return Output(_DESCRIPTORS + name, columns, made_from, wanted)

    def _vectors(self, run: Run, fit: Fit) -> Output:
        made_from = [
            self.settings(fit.channel.descriptor),
            fit.codebook and fit.codebook.key,
            fit.channel.encoding,
            vectorisers.VERSION,
        ]
        wanted = None if fit.without_half is None else run.images.split != "test"
        columns = vector_columns(self.recipe, fit.channel)
        return Output(fit.table, columns, made_from, wanted, self._labels_shown(fit))

    def _labels_shown(self, fit: Fit) -> np.ndarray | None:
        if self.labels and self.origin and fit.channel.projection == "pcca":
            return labels_shown(self.labels, self.origin, fit.without_half)
        return None

    def _describe_block(self, block: Block) -> Iterator[dict[str, Row]]:
        describer = Describer(self.recipe, load_finders(self.finders))
        block = block._replace(known=functools.cache(block.known))
        for row, image, missing in zip(block.rows, block.images, block.missing, strict=True):
            picture = image.load(self.recipe.enough_pixels, block.scratch)
            scene = describer.scene(in_box(image, picture))
            self._recall(scene, block, row)
            yield {
                table: self._fingerprint(image, picture)
                if table == FINGERPRINTS
                else self._row(table, describer, scene, image, row)
                for table in missing
            }

    def _recall(self, scene: Scene, block: Block, row: int) -> None:
        """Give the scene what an earlier pass has made of it."""
        if self.recipe.needs_map and row in block.known(MAPS):
            scene.object_map = block.known(MAPS)[row]["map"]
        for name in filter(self.keeps_all, self._stored_descriptors):
            if stored := block.known(_DESCRIPTORS + name).get(row):
                scene.once(name, functools.partial(as_features, stored))

    def _fingerprint(self, image: Image, picture: Picture) -> Row:
        if self.recipe.enough_pixels < _FINGERPRINT_PIXELS:
            picture = image.load(_FINGERPRINT_PIXELS)
        return {"fingerprint": copies.fingerprint(picture.rgb)}

    def _row(self, table: str, describer: Describer, scene: Scene, image: Image, row: int) -> Row:
        if table == MAPS:
            return {"map": scene.object_map}
        if table.startswith(_DESCRIPTORS):
            name = table.removeprefix(_DESCRIPTORS)
            features = describer.features(scene, name)
            if not self.keeps_all(name):
                features = draw(features, image, self.sample.quota)
            return vars(dataclasses.replace(features, explain=None))
        [fit] = (fit for fit in self.fits if fit.table == table)
        shown = self._labels_shown(fit)
        label = None if shown is None or shown[row] < 0 else int(shown[row])
        features = describer.features(scene, fit.channel.descriptor)
        return {"vectors": load_vectoriser(fit).vector(scene, features, label)}


def descriptor_tables(tables: dict[str, Table], channels: Sequence[Channel]) -> dict[str, Table]:
    """Those that these channels are fitted on, by the descriptor's name."""
    return {c.descriptor: tables[_DESCRIPTORS + c.descriptor] for c in channels if c.is_fitted}


def vector_columns(recipe: Recipe, channel: Channel) -> dict[str, Column]:
    length = {"feature": recipe.vector_length(channel)}
    return {"vectors": Column(vectorisers.VECTOR, length, compress=False)}


def draw(features: Features, image: Image, size: int) -> Features:
    """Descriptors drawn in proportion to their weights, in random order, so they need no weights.

    Systematic sampling spreads them over the image, and repeats none unless it must.
    """
    rng, mass = image.rng(), np.cumsum(features.weights, dtype=np.float64)
    size = min(size, len(mass))
    drawn = np.searchsorted(mass, (rng.permutation(size) + rng.random(size)) * (mass[-1] / size))
    return Features(features.values[drawn], features.xy[drawn], np.ones(size), features.window)


def as_features(row: Row) -> Features:
    return Features(row["values"], row["xy"], row["weights"], tuple(row["window"]))
