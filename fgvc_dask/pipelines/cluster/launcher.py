"""How a local cluster's worker processes are started. Importing this costs no time.

A new worker spends most of a small job importing libraries. So a program that is about to need
workers can have one process do that while it imports its own, and the workers are forked from it.
"""

import atexit
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from fgvc_dask.pipelines.options import ClusterOptions

WORKER_ENVIRONMENT = {
    # Dask's own setting has glibc return every array's memory to the system at once, and
    # faulting it in again for the next image takes longer than the arithmetic.
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_DASK_IMPORTS = ("distributed", "dask.bag", "pandas")  # the last for its version, if it is there
_may_fork = _warmed_up = False


def allow_forking() -> None:
    """`multiprocessing` has one fork server, so only a program may allow this, and not a library.

    Only on Linux is it safe to fork once the libraries are loaded.
    """
    global _may_fork
    _may_fork = sys.platform == "linux"


def may_fork() -> bool:
    return _may_fork


def warm_up(module: str, options: ClusterOptions) -> None:
    """If workers will be local, start the process that they are forked from, to import a module."""
    global _warmed_up
    elsewhere = options.keys() & {"client", "scheduler", "scheduler_file"}
    is_local = "workers" in options or not (elsewhere or "DASK_SCHEDULER_ADDRESS" in os.environ)
    if _warmed_up or not _may_fork or not is_local:
        return
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload([*_DASK_IMPORTS, module])
    same_modules = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    defaults = WORKER_ENVIRONMENT | {"PYTHONHASHSEED": "6640"}  # the seed that Dask gives workers
    on_ctrl_c = signal.signal(signal.SIGINT, signal.SIG_IGN)  # which the server inherits
    try:
        with environment_with(defaults | dict(os.environ) | same_modules):
            forkserver.ensure_running()
    except OSError:  # such as a temporary folder whose path is too long for a socket
        return
    finally:
        signal.signal(signal.SIGINT, on_ctrl_c)
    atexit.register(_stop, vars(forkserver)["_forkserver"])
    _warmed_up = True


def start_method() -> str:
    return "forkserver" if _warmed_up else "spawn"


@contextmanager
def environment_with(variables: Mapping[str, str]) -> Iterator[None]:
    """Set some variables, and afterwards undo all that was set meanwhile."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _stop(server: Any) -> None:
    """Left alone, it would finish importing first, and keep a pipe's reader waiting."""
    with suppress(AttributeError, OSError, TypeError):
        os.kill(server._forkserver_pid, signal.SIGKILL)
