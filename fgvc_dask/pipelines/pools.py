"""A few forks or threads of this process, for work that is done before a cluster would start."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from fgvc_dask.pipelines.cluster.launcher import may_fork
from fgvc_dask.pipelines.threads import single_threaded

MOST_AT_ONCE = 4  #: more threads would wait for the interpreter, and more forks may lack memory
_adopted: Callable[[Any], Any]


def can_fork() -> bool:
    """Another thread, such as a bucket's, may hold a lock that a fork would never see released."""
    return may_fork() and threading.active_count() == 1


def cores() -> int:
    return os.cpu_count() or 1


@contextmanager
def mapping(work: Callable[[Any], Any], blocks: Sequence) -> Iterator[Iterator]:
    """``work(block)`` for each block. If that crashes a fork, it raises `BrokenProcessPool`."""
    count = max(min(cores(), MOST_AT_ONCE, len(blocks)), 1)
    pool: Executor
    if can_fork():
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (work,))
        work = _do_adopted
    else:
        pool = ThreadPoolExecutor(count)
    # Decoding changes the warnings' filters, which threads may put back in the wrong order.
    with single_threaded(), warnings.catch_warnings():
        try:
            yield pool.map(work, blocks)
        finally:
            pool.shutdown(cancel_futures=True)


def _adopt(work: Callable[[Any], Any]) -> None:
    """A fork inherits its work, with the model that is already loaded."""
    global _adopted
    _adopted = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the program to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do_adopted(block: Any) -> Any:
    return _adopted(block)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
