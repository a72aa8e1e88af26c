"""A finished run or an exported model, to read and to predict with."""

import functools
from typing import TYPE_CHECKING, Any

from fgvc_dask.errors import Error
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.model_files import ModelFile, open_model
from fgvc_dask.storage.store import Store

if TYPE_CHECKING:
    import zarr

    from fgvc_dask.pipelines.classification.applying import OpenClassifier, Prediction
    from fgvc_dask.pipelines.classification.predict import Inputs


class Result:
    """Index it for any array or group, as in ``result["channels/pca/encoded/vectors"]``."""

    def __init__(self, store: Store | ModelFile, model: str | None = None) -> None:
        self.store = store
        self._network = model

    @property
    def metrics(self) -> dict[str, Any]:
        """The run's summary, as ``--json`` prints it."""
        return self.store.attributes["summary"]

    @property
    def recipe(self) -> dict[str, Any]:
        return self.store.attributes["recipe"]

    @property
    def images(self) -> Catalogue:
        """The image of each row of the arrays."""
        if isinstance(self.store, ModelFile):
            raise Error(f"{self.store.location} names no images: open the store that it came from.")
        return self.store.images()

    @property
    def arrays(self) -> "zarr.Group":
        """The whole hierarchy, read-only."""
        return self.store.zarr_group()

    def __getitem__(self, path: str) -> Any:
        return self.arrays[path]

    def predict(
        self, images: "Inputs", *, top: int = 1, cropped: bool = False
    ) -> "list[Prediction]":
        """Label images in this process, as `fgvc_dask.predict` does."""
        from fgvc_dask.pipelines.classification.predict import predict_here

        return predict_here(self._classifier, images, top=top, cropped=cropped)

    def __repr__(self) -> str:
        return f"<fgvc-dask {self.store.attributes['job']} at {self.store.location}>"

    @functools.cached_property
    def _classifier(self) -> "OpenClassifier":
        from fgvc_dask.pipelines.classification.applying import OpenClassifier

        return OpenClassifier.of(self.store, self._network)


def open(store: Location, *, model: str | None = None) -> Result:
    """Open a finished store, or an exported file.

    ``model`` is where its network is, if that has moved or is not yet downloaded.
    """
    return Result(open_model(store), model)
