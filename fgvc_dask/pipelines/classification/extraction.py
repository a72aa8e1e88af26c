"""Descriptors into the store, and out again for the stages that take them."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fgvc_dask.pipelines.classification.features import (
    Features,
    Scene,
    batches,
    describe,
    enough_pixels,
    needs_map,
)
from fgvc_dask.pipelines.cluster.tasks import task
from fgvc_dask.pipelines.runs import Block, Output, Run
from fgvc_dask.recipes.classification import Descriptor, Network, Recipe
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.stages import key_of
from fgvc_dask.storage.tables import Column, Table

_SAMPLE = 1_000_000  # descriptors over all training images, within the bounds on one image's:
_FEWEST, _MOST = 8, 1024


@dataclass(frozen=True)
class Source:
    """Where a task gets descriptors: from the store if it has them all, else from the pixels."""

    recipe: Recipe
    lengths: dict[str, int]  #: of each descriptor
    quota: int  #: the size of one image's sample
    maps: Table | None = None
    foreground: str = ""  #: the key of the model that made the maps
    stored: dict[str, Table] = dataclasses.field(default_factory=dict)

    def key(self, name: str) -> str:
        """Of all but the image that a descriptor's values depend on."""
        settings = self.recipe.descriptors[name]
        return key_of(
            settings.model_dump(exclude={"keep"}),
            needs_map(settings) and self.foreground,
            enough_pixels(self.recipe),
        )

    def features(self, block: Block, names: Iterable[str]) -> Iterator[dict[str, Features]]:
        """The descriptors of each of a block's images; none for one that is left out."""
        wanted = {name: self.recipe.descriptors[name] for name in names}
        kept = {
            name: self.stored[name].read(block.number)
            for name, settings in wanted.items()
            if name in self.stored and keeps_all(settings)
        }
        computed = self._compute(block, {n: s for n, s in wanted.items() if n not in kept})
        for row, image in zip(block.rows, block.images, strict=True):
            yield (
                {}
                if image.error
                else next(computed, {})
                | {name: from_columns(columns, row - block.first) for name, columns in kept.items()}
            )

    def _compute(
        self, block: Block, wanted: dict[str, Descriptor]
    ) -> Iterator[dict[str, Features]]:
        usable = [pair for pair in zip(block.rows, block.images, strict=True) if not pair[1].error]
        maps = self.maps.read(block.number)["map"] if self.maps else None
        for batch in batches(usable) if wanted else ():
            scenes = [Scene.load(image, self.recipe) for _, image in batch]
            for scene, (row, _) in zip(scenes, batch, strict=True):
                scene.object_map = None if maps is None else maps[row - block.first]
            yield from describe(scenes, wanted)


def extract(run: Run, recipe: Recipe, training: int, maps: Table | None, foreground: str) -> Source:
    """Store a sample of the first ``training`` images' descriptors, or all of every image's."""
    quota = min(max(1 << (_SAMPLE // training).bit_length() >> 1, _FEWEST), _MOST)
    source = Source(recipe, descriptor_lengths(run, recipe), quota, maps, foreground)
    outputs = [
        Output(
            f"descriptors/{name}",
            _columns(settings, source.lengths[name], quota),
            [source.key(name), keeps_all(settings) or quota],
            None if keeps_all(settings) else range(training),
        )
        for name, settings in recipe.used.items()
    ]
    tables = run.fill("Extracting descriptors", outputs, _extract, source)
    return dataclasses.replace(source, stored=dict(zip(recipe.used, tables.values(), strict=True)))


def descriptor_lengths(run: Run, recipe: Recipe) -> dict[str, int]:
    """A network's is asked of a worker, so that the client need not load one."""
    return {
        name: run.cluster.compute("", [task(_width, settings)])[0]
        if isinstance(settings, Network)
        else settings.length
        for name, settings in recipe.used.items()
    }


def keeps_all(settings: Descriptor) -> bool:
    return isinstance(settings, Network) or settings.keep == "all"


def sample(features: Features, image: Image, size: int) -> Features:
    """Descriptors drawn in proportion to their weights, in random order, so they need no weights.

    Systematic sampling spreads them over the image, and repeats none unless it must.
    """
    rng, mass = image.rng(), np.cumsum(features.weights, dtype=np.float64)
    size = min(size, len(mass))
    drawn = np.searchsorted(mass, (rng.permutation(size) + rng.random(size)) * (mass[-1] / size))
    return Features(features.values[drawn], features.xy[drawn], np.ones(size), features.window)


def from_columns(columns: dict, index: int) -> Features:
    values, xy, weights, window = (columns[n][index] for n in ("values", "xy", "weights", "window"))
    return Features(values, xy, weights, tuple(window))


def _columns(settings: Descriptor, length: int, quota: int) -> dict[str, Column]:
    dtype, most = (np.float32, 1) if isinstance(settings, Network) else (np.uint8, settings.most)
    most = most if keeps_all(settings) else min(most, quota)
    return {
        "values": Column(dtype, {"value": length}, "descriptor", most, compress=False),
        "xy": Column(np.float32, {"axis": 2}, "descriptor", most),
        "weights": Column(np.float32, {}, "descriptor", most),
        "window": Column(np.float32, {"side": 4}),
    }


def _extract(source: Source, block: Block) -> dict:
    names = [table.removeprefix("descriptors/") for table in block.missing]
    rows: dict[str, list[Features]] = {name: [] for name in names}
    for image, described in zip(block.images, source.features(block, names), strict=True):
        for name in names:
            if image.error:
                nothing = np.empty((0, source.lengths[name]), np.uint8)
                features = Features(nothing, np.empty((0, 2)), np.empty(0), (np.nan,) * 4)
            elif keeps_all(source.recipe.descriptors[name]):
                features = dataclasses.replace(described[name], tokens=None)
            else:
                features = sample(described[name], image, source.quota)
            rows[name].append(features)
    fields = ("values", "xy", "weights", "window")
    return {
        table: {field: [getattr(features, field) for features in rows[name]] for field in fields}
        for table, name in zip(block.missing, names, strict=True)
    }


def _width(settings: Network) -> int:
    return settings.load().width
