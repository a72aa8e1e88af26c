"""A job: from a list of images to a finished store, doing only what is missing."""

import importlib.metadata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pydantic

from fgvc_dask import __version__
from fgvc_dask.errors import Error
from fgvc_dask.pipelines import inventory
from fgvc_dask.pipelines.blocks import in_blocks
from fgvc_dask.pipelines.cluster.checks import check_access
from fgvc_dask.pipelines.cluster.session import Cluster, WorkerCrashed, open_cluster
from fgvc_dask.pipelines.cluster.tasks import Call
from fgvc_dask.pipelines.options import ClusterOptions
from fgvc_dask.pipelines.runs import ImageCrashed, Run
from fgvc_dask.recipes.loading import Settings
from fgvc_dask.storage.catalogue import Catalogue, mixed, text_keys
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.image_tables import IMAGES
from fgvc_dask.storage.lease import hold_lease
from fgvc_dask.storage.stages import Stage, key_of
from fgvc_dask.storage.store import Store

_LIBRARIES = (
    "dask", "numba", "numpy", "onnxruntime", "opencv-python-headless", "pillow", "scikit-learn",
    "scipy", "zarr",
)  # fmt: skip


@dataclass(frozen=True)
class Job:
    """What to make."""

    name: str
    recipe: Settings  #: it is stored, and a change needs ``overwrite``
    #: Puts the probed images in the store's order, in place, and may leave some out.
    arrange: Callable[[Catalogue], None]
    #: Makes the stages, and returns the summary that is kept in the store.
    compute: Callable[[Run], dict[str, Any]]
    enough_pixels: float  #: that its stages ask of each image
    most_per_block: int = 256
    extras: Mapping[str, Any] = field(default_factory=dict)  #: stored and guarded with the recipe
    #: Raises an error, before any work, if this cluster cannot do the job.
    check: Callable[[Cluster], None] = lambda cluster: None
    order_matters: bool = False  #: whether the same images in another order are another job
    #: Whether a finished store of this recipe and these images is to be made again, unasked.
    is_outdated: Callable[[Store, Catalogue], bool] = lambda store, images: False

    @property
    def settings(self) -> dict[str, Any]:
        return self.recipe.model_dump(mode="json") | dict(self.extras)


def run_job(
    job: Job,
    images: Catalogue,
    location: Location,
    *,
    overwrite: bool,
    options: ClusterOptions,
    then: Callable[[Cluster, Store, Catalogue, str], None] | None = None,
) -> Store:
    """Bring a store to the finished state for this job and these images.

    ``then`` runs on the finished store while the cluster is still there, to write outputs from it.
    It is also given the rows' images, where they are now, and the lease.
    """
    store = Store.open_or_create(location)
    with hold_lease(store.location) as lease:
        store.refresh()
        if store.is_settling:
            store.settle()
        if not overwrite:
            _require_same_job(job, store)
        with open_cluster(options) as cluster:
            job.check(cluster)
            check_access(cluster.client, images, [Stage(store.location, "", "", lease)])
            inventory.take_inventory(cluster, images, store.known_images(), job.enough_pixels)
            inventory.require_usable(images)
            job.arrange(images)
            inventory.warn_of_left_out(images)
            if overwrite or not store.finished or _needs_work(job, images, store, cluster):
                _compute(job, images, store, lease, cluster)
            if then:
                then(cluster, store, images, lease)
    return store


def _compute(job: Job, images: Catalogue, store: Store, lease: str, cluster: Cluster) -> None:
    if not store.finished:
        store.amend(job=job.name, recipe=job.settings, summary={}, stages={})
    for _ in range(max(3, len(images) // 1000) + 1):
        run = Run(cluster, images, store, lease, job.most_per_block)
        try:
            summary = job.compute(run)
            break
        except ImageCrashed as crash:
            images.error[crash.args[0]] = inventory.CRASHES
            inventory.warn_of_left_out(images.take([crash.args[0]]))
            inventory.require_usable(images)
            job.arrange(images)
    else:
        raise WorkerCrashed(
            "One image after another kills its worker, so the fault is hardly theirs: give each "
            "worker more memory, and run the same command again."
        )
    store.finish(
        lease,
        job=job.name,
        recipe=job.settings,
        run=key_of(run.stages),
        images=run.stages[IMAGES],
        stages=run.stages,
        summary={"images": len(images), "left_out": int(np.sum(~images.usable)), **summary},
        versions={"fgvc-dask": __version__, **_library_versions()},
    )


def _require_same_job(job: Job, store: Store) -> None:
    if store.attributes.get("job", job.name) != job.name:
        raise _needs_overwrite(store, "another command")
    if not store.finished:
        return
    stored = dict(store.attributes["recipe"])
    extras = {name: stored.pop(name, None) for name in job.extras}
    try:
        same = extras == job.extras and type(job.recipe).model_validate(stored) == job.recipe
    except pydantic.ValidationError:
        same = False
    if not same:
        raise _needs_overwrite(store, "another recipe")


def _needs_work(job: Job, images: Catalogue, store: Store, cluster: Cluster) -> bool:
    is_up_to_date = _is_up_to_date(job, images, store, cluster)
    return job.is_outdated(store, images) or not is_up_to_date


def _is_up_to_date(job: Job, images: Catalogue, store: Store, cluster: Cluster) -> bool:
    """Whether a finished store needs no work; if so, put the images in its order.

    It must be of these images, though they may have moved, and though it lacks some for a reason
    that may have passed.
    """
    if any(store.stage(IMAGES).damage(*r) for r in store.stage(IMAGES).record_keys().items()):
        return False
    keys, retried = [], []
    for part in store.image_parts():
        may_pass = inventory.may_be_retried(part)
        keys.append(_input_keys(part, store)[~may_pass])
        retried += part.name[may_pass].tolist()
    is_retried = np.isin(text_keys(images.name), text_keys(retried))
    stored, given = np.concatenate(keys), _input_keys(images, store)[~is_retried]
    arranged = (lambda keys: keys) if job.order_matters else np.sort
    if not np.array_equal(arranged(stored), arranged(given)):
        raise _needs_overwrite(store, "other images or labels")
    if retried or _is_damaged(cluster, store):
        return False
    stored_ranks = np.argsort(np.argsort(stored, kind="stable"))
    images.reorder(np.argsort(given, kind="stable")[stored_ranks])
    return True


def _input_keys(images: Catalogue, store: Store) -> np.ndarray:
    """Of all that the results depend on: not where the files are, nor when they were touched."""
    if store.format_version == 1:  # whose splits were partly its own, and which knew no groups
        return mixed(images.contents(), text_keys(images.label, images.split == "test"))
    return mixed(images.contents(), text_keys(images.label, images.split, images.group))


def _is_damaged(cluster: Cluster, store: Store) -> bool:
    found = cluster.map("Verifying the store", Call(_any_damage), in_blocks(store.records(), 64))
    if not any(found) and store.root_is_damaged():
        store.amend()
    return any(found)


def _any_damage(records: Sequence[tuple[Stage, int, str | None]]) -> bool:
    return any(stage.damage(number, key) for stage, number, key in records)


def _library_versions() -> dict[str, str]:
    found = {name: importlib.metadata.distributions(name=name) for name in _LIBRARIES}
    return {name: package.version for name, packages in found.items() for package in packages}


def _needs_overwrite(store: Store, difference: str) -> Error:
    can_update = store.attributes["job"] == "classification" and "images" in difference
    return Error(
        f"{store.location} was made from {difference}: {'run `update`, ' * can_update}choose "
        "another path, or pass --overwrite to replace it."
    )
