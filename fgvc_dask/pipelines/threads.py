"""One thread for each task: Dask owns the parallelism, and sums keep their order."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_holders = 0


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS, OpenMP and OpenCV, and give the process back as it was when no one needs it."""
    global _holders
    with _lock:
        if not _holders:
            loaded = frozenset(sys.modules.keys() & {"scipy.linalg", "sklearn"})
            _limits.enter_context(_controller(loaded).limit(limits=1))
            _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limits.close()


@functools.cache
def _controller(_with_pools_of_their_own: frozenset[str]) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, too long for every task."""
    return ThreadpoolController()
