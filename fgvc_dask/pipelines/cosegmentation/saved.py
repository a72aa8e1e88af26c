"""A store's or an exported file's cosegmenters: one for each group, and the weights they share."""

from typing import Any

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.models.cosegmentation.by_pairs import ByPairs
from fgvc_dask.models.cosegmentation.cosegmenter import (
    JOB,
    METHODS,
    Cosegmenter,
    group_fields,
    method_of,
)
from fgvc_dask.models.cosegmentation.method import Method
from fgvc_dask.models.cosegmentation.weights import Weights
from fgvc_dask.models.saved import Arrays, Named, Saved, stored_recipe
from fgvc_dask.recipes.cosegmentation import Recipe
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.zarr_files import Files, encode_group

GROUPS, MODELS, WEIGHTS = "groups", "models", "weights"
_LISTED = 5


def load_cosegmenter(
    saved: Saved, group: str | None, network: str | None
) -> tuple[str, Cosegmenter]:
    """A group's name and model. ``network`` is where the user says that its network is."""
    recipe = _applicable_recipe(saved)
    if network is not None:
        recipe = recipe.with_network(lambda stored: stored.found_at(network))
    method = method_of(recipe, Weights(saved.arrays(WEIGHTS)))
    names = saved.arrays(GROUPS)["name"].tolist()
    number = _group_number(names, group, saved.location)
    return names[number], Cosegmenter(method, _group_arrays(saved, method, number))


def exported_parts(store: Store) -> tuple[dict[str, Any], dict[str, Files]]:
    """The recipe, and each part of the file: summaries of each group, and no image's graph."""
    recipe = _applicable_recipe(store)
    method = method_of(recipe, Weights(store.arrays(WEIGHTS)))
    names = store.arrays(GROUPS)["name"]
    parts = {
        WEIGHTS: store.group_files(WEIGHTS),
        GROUPS: encode_group({"name": (["group"], names)}, {}),
    }
    dims = {
        name: [field.ragged, *field.dims] if field.ragged else [*field.dims]
        for name, field in group_fields(method).items()
    }
    for number in range(len(names)):
        arrays = _group_arrays(store, method, number)
        named = {name: (dims[name], array) for name, array in arrays.items()}
        parts[f"{MODELS}/{number}"] = encode_group(named, {})
    portable = recipe.with_network(lambda network: network.portable())
    return portable.model_dump(mode="json"), parts


def named_weights(weights: Weights) -> Named:
    return {
        name: ([f"{name}_{axis}" for axis in range(np.ndim(array))], array)
        for name, array in weights.arrays.items()
    }


def _applicable_recipe(saved: Saved) -> Recipe:
    """The recipe of a model that can be applied to new images."""
    if saved.attributes["job"] != JOB:
        raise Error(f"{saved.location} holds no cosegmenter: name a model that coseg made.")
    recipe = stored_recipe(Recipe, saved.attributes["recipe"], saved.location)
    if issubclass(METHODS[recipe.method], ByPairs):
        raise Error(
            f"{saved.location} was made by matching pairs, which leaves no model of a group: run "
            "coseg with the recipe default or deep."
        )
    if not saved.has(WEIGHTS):
        raise Error(
            f"{saved.location} is from version 0.1, whose groups cannot be applied to new images: "
            "run its coseg command again with --overwrite."
        )
    return recipe


def _group_number(names: list[str], group: str | None, location: str) -> int:
    if group is None and len(names) == 1:
        return 0
    if group in names:
        return names.index(group)
    listed = ", ".join(map(repr, names[:_LISTED])) + " and others" * (len(names) > _LISTED)
    problem = f"has {len(names):,} groups" if group is None else f"has no group {group!r}"
    raise Error(f"{location} {problem}: pass --group with one of {listed}.")


def _group_arrays(saved: Saved, method: Method, number: int) -> Arrays:
    if isinstance(saved, Store):
        return saved.stage(MODELS).rows([number], *group_fields(method))[0]
    return saved.arrays(f"{MODELS}/{number}")
