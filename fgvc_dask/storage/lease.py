"""One run at a time: a file in the store names the run that may write to it.

Its holder renews it every few seconds, and every write checks it first. So a run that has lost it,
or a task left behind by a killed run, cannot write; nor can a worker that sees another store.
"""

import itertools
import json
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from fgvc_dask.errors import Error
from fgvc_dask.storage import files

LEASE = ".lease"
RENEW_SECONDS = 3
EXPIRY_SECONDS = 30
log = logging.getLogger(__name__)


@contextmanager
def hold_lease(store: str) -> Iterator[str]:
    """Take the lease, keep it alive and give it up. Yields the token that writers need."""
    location, token, stop = f"{store}/{LEASE}", secrets.token_hex(8), threading.Event()

    def write(beat: int, only_new: bool = False) -> None:
        lease = {"token": token, "host": _host(), "process": _process(os.getpid()), "beat": beat}
        files.write(location, json.dumps(lease).encode(), only_new=only_new, sync=False)

    def renew() -> None:
        for beat in itertools.count(1):
            if stop.wait(RENEW_SECONDS):
                return
            with suppress(Error):  # the run's own next write will report it
                check_lease(store, token)
                write(beat)

    try:
        write(0, only_new=True)
    except FileExistsError:
        _outlast(store)
        write(0)  # of two runs that do this at once, the earlier fails its next check
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield token
    finally:
        stop.set()
        renewer.join()
        with suppress(Error):
            check_lease(store, token)
            files.remove(location)


def check_lease(store: str, token: str) -> None:
    if _read(store).get("token") != token:
        raise Error(
            f"{socket.gethostname()} does not see this run's lease on {store}: make sure that no "
            "other run uses the store, and that every worker reaches it by a shared disk or URL."
        )


def _outlast(store: str) -> None:
    """Return once the lease's holder is known to be dead, and raise if it is alive."""
    lease = _read(store)
    if lease.get("host") == _host():
        if _process(lease["process"][0]) != lease["process"]:
            return
    else:  # clocks differ between hosts, so watch for a renewal
        log.warning("Waiting up to %d s to see if another run still uses the store", EXPIRY_SECONDS)
        deadline = time.monotonic() + EXPIRY_SECONDS
        while _read(store) == lease:
            if time.monotonic() > deadline:
                return
            time.sleep(1)
    raise Error(f"Another run is writing to {store}: wait for it to end, or choose another store.")


def _read(store: str) -> dict[str, Any]:
    try:
        return json.loads(files.read(f"{store}/{LEASE}"))
    except FileNotFoundError, ValueError:
        return {}


def _host() -> str:
    return socket.gethostname()


def _process(pid: int) -> list | None:
    """What tells a running process from a later one with its number."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [pid, round(process.create_time() - psutil.boot_time(), 1)]
    return None
