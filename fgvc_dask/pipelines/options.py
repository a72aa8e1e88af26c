"""The arguments that every computing function takes."""

import os
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from distributed import Client

WAIT_SECONDS = 30.0


class ClusterOptions(TypedDict, total=False):
    """Where to compute. With none of these: the current Dask client, or the scheduler in Dask's
    configuration, or else a `LocalCluster` with a worker for each core."""

    client: Client  #: used as it is, and left open
    workers: int  #: processes to start on this machine
    scheduler: str  #: an address such as ``tls://host:8786``
    scheduler_file: str | os.PathLike[str]
    wait: float  #: seconds to wait while the cluster has no workers


def given(options: ClusterOptions) -> ClusterOptions:
    """Without the options that are None. A misspelt one is an error, as for any function."""
    if unknown := options.keys() - ClusterOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return {name: value for name, value in options.items() if value is not None}  # type: ignore[return-value]
