"""A finished run, to read and to predict with."""

from typing import TYPE_CHECKING, Any

import zarr

from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.store import Store

if TYPE_CHECKING:
    from fgvc_dask.pipelines.classification.predict import Inputs, Prediction


class Result:
    """Index it for any array or group, as in ``result["channels/pca/encoded/vectors"]``."""

    def __init__(self, store: Store) -> None:
        self.store = store

    @property
    def metrics(self) -> dict[str, Any]:
        """The run's summary, as ``--json`` prints it."""
        return self.store.attributes["summary"]

    @property
    def recipe(self) -> dict[str, Any]:
        return self.store.attributes["recipe"]

    @property
    def images(self) -> list[Image]:
        """The image of each row of the arrays."""
        return self.store.images()

    @property
    def arrays(self) -> zarr.Group:
        """The whole hierarchy, read-only."""
        return zarr.open_group(self.store.location, mode="r", use_consolidated=False)

    def __getitem__(self, path: str) -> Any:
        return self.arrays[path]

    def predict(
        self, images: "Inputs", *, top: int = 1, cropped: bool = False
    ) -> "list[Prediction]":
        """Label paths or arrays in this process, as `fgvc_dask.predict` does."""
        from fgvc_dask.pipelines.classification.predict import predict_here

        return predict_here(self.store, images, top=top, cropped=cropped)

    def __repr__(self) -> str:
        return f"<fgvc-dask {self.store.attributes['job']} at {self.store.location}>"


def open(store: Location) -> Result:
    """Open a finished run. An unfinished one is an error."""
    return Result(Store.open_finished(store))
