"""Checks, in seconds and before any work, of what would otherwise fail late."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from distributed import Client

from fgvc_dask import __version__
from fgvc_dask.errors import Error
from fgvc_dask.storage import files
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.lease import check_lease
from fgvc_dask.storage.stages import Stage


@contextmanager
def staffed(client: Client, wait: float) -> Iterator[None]:
    """Wait for a worker. An adaptive cluster starts one only for a task, and keeps it only for as
    long as a result is wanted, so one is held until the run ends."""
    demand = client.submit(int, pure=False)
    try:
        deadline = time.monotonic() + wait
        while not client.nthreads():
            if time.monotonic() >= deadline:
                raise no_workers(wait)
            time.sleep(0.05)
        yield
    finally:
        demand.release()


def check_versions(client: Client) -> None:
    """The workers and the scheduler run this version of the package."""

    def installed() -> str | None:  # nested, so it is sent by value and runs without the package
        try:
            import fgvc_dask
        except ImportError:
            return None
        return getattr(fgvc_dask, "__version__", None)

    versions = {f"The worker at {worker}": v for worker, v in client.run(installed).items()}
    versions["The scheduler"] = client.run_on_scheduler(installed)
    for who, version in versions.items():
        if version != __version__:
            has = f"has fgvc-dask {version}" if version else "does not have fgvc-dask"
            raise Error(f"{who} {has}: install version {__version__} there, and restart it.")


def no_workers(wait: float) -> Error:
    return Error(
        f"The cluster has had no workers for {wait:g} s: start some with `dask worker`, or allow "
        "longer with --wait, and run the same command again."
    )


def check_access(client: Client, images: Sequence[Image], stages: Sequence[Stage]) -> None:
    """Every worker sees the images, and the store that each of these stages is in."""
    spread = images[:: len(images) // 1000 + 1]
    present = [image for image in spread if image.stamp and not image.error]
    sample = present[:: len(present) // 3 + 1]
    for worker, problem in client.run(_problem, sample, stages).items():
        if problem:
            raise Error(
                f"The worker at {worker} {problem}: use a disk that every worker mounts at the "
                "same path, or a bucket for which they all have credentials."
            )


def _problem(images: Sequence[Image], stages: Sequence[Stage]) -> str:
    try:
        for image in images:
            problem = f"cannot read the image {image.path}"
            if files.entry(image.path) is None:
                return problem
        for stage in stages:
            problem = f"does not see the same store at {stage.store}"
            if stage.lease:
                check_lease(stage.store, stage.lease)
            elif not stage.done():
                return problem
    except Error:
        return problem
    return ""
