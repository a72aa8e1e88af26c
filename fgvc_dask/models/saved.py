"""How a model is handed to and from whatever keeps it: a store, or an exported file."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pydantic

from fgvc_dask.errors import Error

Arrays = dict[str, np.ndarray]
#: Arrays by name, each with the names of its dimensions.
Named = Mapping[str, tuple[Sequence[str], np.ndarray]]


class Saved(Protocol):
    """A model's parts, by names such as ``channels/shape/codebook``."""

    location: str
    attributes: dict[str, Any]  #: ``job`` and ``recipe``, among others

    def has(self, part: str) -> bool: ...

    def arrays(self, part: str) -> Arrays: ...

    def notes(self, part: str) -> dict[str, Any]: ...


def stored_recipe[Recipe: pydantic.BaseModel](
    kind: type[Recipe], settings: Mapping[str, Any], location: str
) -> Recipe:
    """A model's recipe, which may be a later release's, or anyone's."""
    try:
        return kind.model_validate(settings)
    except pydantic.ValidationError:
        raise Error(
            f"The recipe in {location} is damaged, or a later release's: upgrade fgvc-dask."
        ) from None
