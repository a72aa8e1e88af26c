"""Fine-grained image classification and cosegmentation on Dask and Zarr.

Each public name is imported when it is first used, so that ``import fgvc_dask`` is instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "train": "pipelines.classification.train",
    "audit": "pipelines.classification.audit",
    "update": "pipelines.classification.update",
    "export": "pipelines.export",
    "evaluate": "pipelines.classification.evaluate",
    "predict": "pipelines.classification.predict",
    "encode": "pipelines.classification.encode",
    "coseg": "pipelines.cosegmentation.coseg",
    "segment": "pipelines.cosegmentation.segment",
    "report": "reports.page",
    "open": "pipelines.results",
    "dense_sift": "methods.descriptors.sift",
    "spinal": "methods.segmentation.spinal",
    "grabcut": "methods.segmentation.grabcut",
    "CCA": "estimators",
    "PCCA": "estimators",
    "FisherVector": "estimators",
    "BagOfWords": "estimators",
    "Error": "errors",
}
__all__ = [name for name in _HOMES if name != "open"]  # `import *` must not hide the built-in


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "__version__"])
