"""The memory that training needs, sized before it starts."""

from typing import NamedTuple

from distributed import Worker
from distributed.system import memory_limit

from fgvc_dask.errors import Error
from fgvc_dask.methods.learners import DESCENT_COPIES, LEARNERS
from fgvc_dask.pipelines.classification import regression
from fgvc_dask.pipelines.classification.splits import trial_size
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.recipes.classification import Recipe

_PROCESS = 400 * 10**6  # bytes of libraries and compiled code


class Need(NamedTuple):
    """Bytes, at the worst moment."""

    worker: int
    client: int


def memory_needed(recipe: Recipe, learned: int, classes: int) -> Need:
    """To train on so many images of so many classes."""
    in_trial = trial_size(learned, classes)
    fitting, scoring, client = [0], 0, [0]
    for channel in recipe.channels:
        length, learner = recipe.vector_length(channel), LEARNERS[channel.classifier]
        in_one_task = regression.fits_one_task(learned, in_trial, length)
        rows = learned if in_one_task else in_trial
        parameters, logits = 4 * length * classes, 4 * in_trial * classes
        solving = 2 * rows * length + learner.working_bytes(rows, length, classes) + 5 * logits
        fitting.append(max(solving + parameters, 3 * parameters + logits))
        scoring += parameters * (1 if learned == in_trial else 3) + logits
        if not in_one_task and not regression.is_solved_directly(learner, length):
            client.append(DESCENT_COPIES * parameters)
    return Need(_PROCESS + max(*fitting, 2 * scoring), _PROCESS + max(client))


def require_memory(recipe: Recipe, learned: int, classes: int, cluster: Cluster) -> None:
    need = memory_needed(recipe, learned, classes)
    has = Need(
        min(cluster.client.run(_worker_memory).values(), default=need.worker), memory_limit()
    )
    for who, needed, available in zip(("each worker", "this process"), need, has, strict=True):
        if needed > available:
            raise Error(
                f"Training {classes:,} classes on {learned:,} images with this recipe needs about "
                f"{needed / 1e9:.1f} GB in {who}, which has {available / 1e9:.1f} GB: give it "
                "more, or choose a recipe with shorter vectors, such as deep."
            )


def _worker_memory(dask_worker: Worker) -> int:
    return dask_worker.memory_manager.memory_limit or memory_limit()
