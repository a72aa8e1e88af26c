"""Write a model as one small file, to share or to deploy."""

from typing import Any

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.models import classifier
from fgvc_dask.models.cosegmentation import cosegmenter
from fgvc_dask.pipelines.cosegmentation.saved import exported_parts
from fgvc_dask.storage import zarr_files
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.model_files import load_model, zipped_model
from fgvc_dask.storage.outputs import Outputs
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.zarr_files import Files

_Contents = tuple[dict[str, Any], dict[str, Files]]  # the recipe, and each part's group
_SHARED = "job", "run", "summary", "versions"


def export(store: Location, output: Location, *, overwrite: bool = False) -> str:
    """Write all that applying a store's model needs, and return where it is.

    The file is a zipped Zarr hierarchy. It holds no paths, pictures, descriptors or code.

    Args:
        store: one that `train` or `coseg` made.
        output: the file, such as ``birds.zip``.
        overwrite: replace a file that is not this command's own.
    """
    opened = Store.open_finished(store)
    if opened.attributes["job"] not in _CONTENTS:
        raise Error(f"{opened.location} has only vectors: name a store that train or coseg made.")
    paths = np.concatenate([part.path for part in opened.image_parts()])
    file = Outputs([store], paths, overwrite=overwrite).file(output, "model")
    latest, (recipe, parts) = load_model(opened, _CONTENTS[opened.attributes["job"]])
    attributes = {name: latest.attributes[name] for name in _SHARED}
    file.write(zipped_model(attributes | {"recipe": recipe}, parts))
    return file.location


def _classifier_contents(store: Store) -> _Contents:
    recipe = classifier.recipe_of(store).with_networks(lambda network: network.portable())
    parts = {name: store.group_files(name) for name in classifier.parts_of(store)}
    classes = {"classes": (["class"], store.arrays(classifier.LABELS)["classes"])}
    parts[classifier.LABELS] = zarr_files.encode_group(classes, {})
    return recipe.model_dump(mode="json") | {"boxes": store.attributes["recipe"]["boxes"]}, parts


_CONTENTS: dict[str, Any] = {classifier.JOB: _classifier_contents, cosegmenter.JOB: exported_parts}
