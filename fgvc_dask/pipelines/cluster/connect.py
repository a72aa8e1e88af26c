"""Which cluster to use: the user's, or one started for the run on this machine."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, default_client
from distributed.system import MEMORY_LIMIT

from fgvc_dask.errors import Error
from fgvc_dask.pipelines.cluster.launcher import WORKER_ENVIRONMENT, environment_with, start_method
from fgvc_dask.pipelines.options import ClusterOptions

_CONNECT_SECONDS = 10
_BYTES_PER_WORKER = 2 * 1024**3
_LEAVE_CTRL_C_TO_THE_CLIENT = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_LOCAL_CONFIG = {
    # Dask's own watch on itself is for a dashboard, and takes time from the workers.
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "1s",
    "distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def connect(options: ClusterOptions) -> Iterator[Client]:
    """A client. Only what is made here is closed afterwards."""
    if len(options.keys() - {"wait"}) > 1:
        raise Error("Give only one of workers, scheduler, scheduler file and client.")
    address, file = options.get("scheduler"), options.get("scheduler_file")
    if "client" in options:
        yield options["client"]
    elif address or file:
        with _remote(address, os.fspath(file) if file else None) as client:
            yield client
    elif "workers" in options:
        with _local(options["workers"]) as client:
            yield client
    elif current := _current_client():
        yield current
    else:
        address, file = (dask.config.get(f"scheduler-{key}", None) for key in ("address", "file"))
        workers = max(min(CPU_COUNT, MEMORY_LIMIT // _BYTES_PER_WORKER), 1)
        with _remote(address, file) if address or file else _local(workers) as client:
            yield client


def _current_client() -> Client | None:
    with suppress(ValueError):
        return default_client()
    return None


def _remote(address: str | None, file: str | None) -> Client:
    if not address and not Path(str(file)).is_file():  # Dask would wait for ever
        raise Error(f"There is no {file}: start `dask scheduler --scheduler-file {file}` first.")
    try:
        with dask.config.set({"scheduler-address": None}):
            return Client(
                address,
                scheduler_file=None if address else file,
                timeout=_CONNECT_SECONDS,
                set_as_default=False,
            )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise Error(
            f"Cannot reach a Dask scheduler at {address or file} ({str(error).rstrip('.')}): "
            "start one with `dask scheduler`, and check the address and any TLS settings."
        ) from error


@contextmanager
def _local(workers: int) -> Iterator[Client]:
    """A cluster that listens on loopback only, with a process for each worker."""
    if workers < 1:
        raise Error(f"There must be at least one worker, not {workers}.")
    with (
        _main_module_hidden(),
        environment_with({}),  # to undo what Dask exports for its workers
        dask.config.set(_LOCAL_CONFIG),
        dask.config.set({"distributed.worker.multiprocessing-method": start_method()}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,  # an equal share would kill the one worker that fits a classifier
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            preload=[_LEAVE_CTRL_C_TO_THE_CLIENT],
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Keep new workers from running the user's script again.

    multiprocessing imports the main module in each child, unless its spec names it ``__main__``.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
