"""A job: from a list of images to a finished store, doing only what is missing."""

import importlib.metadata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fgvc_dask import __version__
from fgvc_dask.errors import Error
from fgvc_dask.pipelines import inventory
from fgvc_dask.pipelines.cluster.checks import check_access
from fgvc_dask.pipelines.cluster.session import Cluster, WorkerCrashed, open_cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.runs import ImageCrashed, Run
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.images import Image
from fgvc_dask.storage.lease import hold_lease
from fgvc_dask.storage.stages import Stage, key_of
from fgvc_dask.storage.store import IMAGES, Store, write_images
from fgvc_dask.storage.tables import Table

_LIBRARIES = (
    "dask", "numba", "numpy", "opencv-python-headless", "pillow", "scikit-learn", "scipy", "zarr"
)  # fmt: skip


@dataclass(frozen=True)
class Job:
    """What to make."""

    name: str
    recipe: dict[str, Any]  #: every setting; it is stored, and a change needs ``overwrite``
    #: Puts the probed images in the store's order, and may split them or leave some out.
    arrange: Callable[[list[Image]], list[Image]]
    #: Makes the stages, and returns the summary that is kept in the store.
    compute: Callable[[Run], dict[str, Any]]
    most_per_block: int = 256
    reads: Sequence[Stage] = ()  #: stages of other stores, which the workers must see


def run_job(
    job: Job,
    listed: list[Image],
    location: Location,
    *,
    overwrite: bool,
    options: ClusterOptions,
    then: Callable[[Cluster, Store, list[Image]], None] | None = None,
) -> Store:
    """Bring a store to the finished state for this job and these images.

    ``then`` runs on the finished store while the cluster is still there, to export from it. It is
    also given the rows' images, where they are now.
    """
    store = Store.open_or_create(location)
    with hold_lease(store.location) as lease:
        store.refresh()
        protected = store.finished and not overwrite
        if protected and key_of(job.recipe) != key_of(store.attributes["recipe"]):
            raise _needs_overwrite(store, "another recipe")
        with open_cluster(options) as cluster:
            check_access(cluster.client, listed, [Stage(store.location, "", "", lease), *job.reads])
            images = job.arrange(inventory.take_inventory(cluster, listed, store.known_images()))
            inventory.warn_of_left_out(images)
            same = store.finished and store.attributes["run"] == _run_key(job, images)
            if protected and not same:
                raise _needs_overwrite(store, "other images or labels")
            moved = overwrite and store.attributes.get("images") != _table_key(images)
            if not same or moved or _is_damaged(cluster, store):
                images = _compute(job, images, store, lease, cluster, repairing=same)
            if then:
                then(cluster, store, images)
    return store


def _compute(
    job: Job, images: list[Image], store: Store, lease: str, cluster: Cluster, repairing: bool
) -> list[Image]:
    """Returns the images, with any that crash their workers left out."""
    if not repairing:
        store.update(finished=False, job=job.name, recipe=job.recipe, summary={}, stages={})
    crashes = 0
    while True:
        table = Table(store.location, IMAGES, _table_key(images), lease)
        write_images(table, images)
        store.update(images=table.key)
        size = inventory.block_size(len(images), job.most_per_block)
        run = Run(cluster, images, table, size, {IMAGES: table.key})
        try:
            summary = job.compute(run)
            break
        except ImageCrashed as crash:
            row, crashes = crash.args[0], crashes + 1
            if crashes > max(3, len(images) // 1000):
                raise WorkerCrashed(
                    "One image after another kills its worker, so the fault is hardly theirs: "
                    "give each worker more memory, and run the job into a new store."
                ) from None
            images[row] = images[row].left_out(inventory.CRASHES)
            inventory.warn_of_left_out([images[row]])
            images = job.arrange(images)

    store.prune(run.stages, lease)
    versions = {name: importlib.metadata.version(name) for name in _installed(_LIBRARIES)}
    store.update(
        finished=True,
        run=_run_key(job, images),
        stages=run.stages,
        summary={"images": len(images), "left_out": sum(bool(i.error) for i in images), **summary},
        versions={"fgvc-dask": __version__, **versions},
    )
    return images


def _installed(names: Sequence[str]) -> list[str]:
    return [name for name in names if any(importlib.metadata.distributions(name=name))]


def _is_damaged(cluster: Cluster, store: Store) -> bool:
    batches = inventory.in_blocks(store.records(), 64)
    return any(cluster.map("Verifying the store", Call(_any_damage), batches))


def _any_damage(records: Sequence[tuple[Stage, int]]) -> bool:
    return any(stage.damage(record) for stage, record in records)


def _run_key(job: Job, images: list[Image]) -> str:
    """Of all that the results depend on: not where the files are, nor when they were touched."""
    return key_of(job.name, job.recipe, [(i.identity, i.label, i.split) for i in images])


def _table_key(images: list[Image]) -> str:
    return key_of([(i.path, i.name, i.stamp, i.identity, i.label, i.split) for i in images])


def _needs_overwrite(store: Store, difference: str) -> Error:
    return Error(
        f"{store.location} is a finished store made from {difference}: choose another path, or "
        "pass --overwrite to replace it."
    )
