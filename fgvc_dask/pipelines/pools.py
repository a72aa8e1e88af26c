"""A few forks or threads of this process, for work that is done before a cluster would start."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from fgvc_dask.pipelines.cluster.launcher import may_fork
from fgvc_dask.pipelines.threads import single_threaded

MOST_AT_ONCE = 4  #: more threads would wait for the interpreter, and more forks may lack memory
_adopted: Callable[[Any], Any]


def can_fork() -> bool:
    """Another thread, such as a bucket's, may hold a lock that a fork would never see released."""
    return may_fork() and threading.active_count() == 1


def cores() -> int:
    return os.process_cpu_count() or 1


@contextmanager
def mapping(work: Callable[[Any], Any], blocks: Sequence) -> Iterator[Iterator]:
    """``work(block)`` for each block. If that crashes a fork, it raises `BrokenProcessPool`."""
    count = max(min(cores(), MOST_AT_ONCE, len(blocks)), 1)
    pool: Executor
    starting: AbstractContextManager = nullcontext()
    if can_fork():
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (work,))
        work, starting = _do_adopted, _uninterrupted()
    else:
        pool = ThreadPoolExecutor(count)
    # Decoding changes the warnings' filters, which threads may put back in the wrong order.
    with single_threaded(), warnings.catch_warnings():
        try:
            with starting:
                answers = pool.map(work, blocks)
            yield answers
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, as a pool that has half started cannot be shut down."""
    interrupts = []
    handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupts:
            signal.raise_signal(signal.SIGINT)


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
