"""A checked connection to a cluster, on which graphs run with progress and plain errors."""

import concurrent.futures
import functools
import queue
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask.bag
from dask.delayed import Delayed
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError
from distributed.diskutils import WorkSpace

from fgvc_dask.errors import Error
from fgvc_dask.pipelines.cluster.checks import check_versions, no_workers, staffed
from fgvc_dask.pipelines.cluster.connect import connect
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.options import WAIT_SECONDS, ClusterOptions, given
from fgvc_dask.pipelines.progress import Progress
from fgvc_dask.pipelines.threads import single_threaded
from fgvc_dask.storage.scratch import Scratch

_LOST = (concurrent.futures.CancelledError, CommClosedError, ConnectionError)


class WorkerCrashed(Error):
    """A task was running each time that several workers died."""


class Cluster:
    def __init__(self, client: Client, wait: float) -> None:
        self.client, self.progress = client, Progress()
        self._wait, self._closed = wait, False
        self._cleanup = ExitStack()

    @functools.cached_property
    def scratch(self) -> Scratch | None:
        """In Dask's own temporary folder, which Dask clears of what a killed run left.

        There is none if that folder cannot be written here, as when it is meant for the workers.
        """
        try:
            temporary = dask.config.get("temporary-directory") or tempfile.gettempdir()
            workspace = WorkSpace(str(Path(temporary, "dask-scratch-space")))
            folder = workspace.new_work_dir(prefix="fgvc-dask-")
        except OSError:
            return None
        self._cleanup.callback(folder.release)
        return Scratch.at(Path(folder.dir_path))

    def close(self) -> None:
        self._closed = True  # frees any of our threads that still wait
        self._cleanup.close()

    def map(
        self, title: str, function: Call, items: Iterable, crashed: Callable | None = None
    ) -> list:
        """``function(item)`` for each item, through a bag with a partition for each.

        An item that keeps killing workers gets ``crashed(item)`` as its result, if that is given.
        """
        items = list(items)
        if not items:
            return []
        bag = dask.bag.from_sequence(items, partition_size=1).map(function)
        results = self._gather(title, bag.to_delayed(), survive=crashed is not None)
        return [
            crashed(item) if crashed and isinstance(result, KilledWorker) else result[0]
            for item, result in zip(items, results, strict=True)
        ]

    def compute(self, title: str, tasks: Sequence[Delayed]) -> list:
        """The results of tasks, in their order. An empty title shows no progress."""
        return self._gather(title, tasks, survive=False) if tasks else []

    def _gather(self, title: str, tasks: Sequence[Delayed], survive: bool) -> list:
        finished: queue.SimpleQueue = queue.SimpleQueue()
        futures = self.client.compute(list(tasks), optimize_graph=False)
        try:
            for future in futures:
                future.add_done_callback(finished.put)
            with self.progress.step(title, len(futures)) as advance:
                for _ in futures:
                    future = self._next(finished)
                    if future.status != "finished" and not (survive and _killed(future)):
                        future.result()  # raises
                    advance()
            fine = iter(self.client.gather([f for f in futures if not _killed(f)]))
            return [future.exception() if _killed(future) else next(fine) for future in futures]
        except KilledWorker as error:
            raise WorkerCrashed(
                f"Workers keep dying in the step {title or error.task!r}, most often for want of "
                "memory: give each more, or start fewer, and run the same command again."
            ) from error
        finally:
            for future in futures:
                future.release()

    def _next(self, finished: queue.SimpleQueue) -> Any:
        last_seen = time.monotonic()
        while not self._closed and self.client.status == "running":
            try:
                return finished.get(timeout=1)
            except queue.Empty:
                if self.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > self._wait:
                    raise no_workers(self._wait) from None
        raise concurrent.futures.CancelledError


@contextmanager
def open_cluster(options: ClusterOptions) -> Iterator[Cluster]:
    options = given(options)
    wait = options.get("wait", WAIT_SECONDS)
    with connect(options) as client, single_threaded():
        cluster = Cluster(client, wait)
        try:
            with staffed(client, wait):
                check_versions(client)
                yield cluster
        except Exception as error:
            if isinstance(error, _LOST) or client.status != "running":
                raise Error(
                    "The connection to the scheduler was lost: once it is back, run the same "
                    "command again to go on from here."
                ) from error
            raise
        finally:
            cluster.close()


def _killed(future: Any) -> bool:
    return future.status == "error" and isinstance(future.exception(), KilledWorker)
