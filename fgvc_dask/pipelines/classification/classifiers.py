"""Choose each channel's penalty and the fusion's weights on validation data, then fit."""

import concurrent.futures
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from fgvc_dask.methods import linear, metrics
from fgvc_dask.methods.fusion import Fusion
from fgvc_dask.pipelines.classification.model import save_parameters
from fgvc_dask.pipelines.classification.regression import Rows, solve
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.recipes.classification import Channel, Recipe
from fgvc_dask.storage.images import TEXT
from fgvc_dask.storage.stages import Stage

_Logits = Callable[[Rows, np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Lesson:
    """A channel's training rows, and the key of all that their vectors and labels came from."""

    channel: Channel
    rows: Rows
    key: list


def tune(run: Run, recipe: Recipe, lessons: Sequence[Lesson], validation_key: str) -> Stage:
    """The ``fusion`` stage: each channel's penalty and weight, from the trial fit's vectors."""
    held = [dataclasses.replace(lesson.rows, splits=("validation",)) for lesson in lessons]
    truth, names = held[0].targets, [lesson.channel.name for lesson in lessons]
    paths = [_penalties(lesson.channel) for lesson in lessons]
    penalties = [path[len(path) // 2] for path in paths]  # if no class has an image to spare
    fusion, accuracy = Fusion(np.full(len(lessons), 1 / len(lessons))), None
    searches = []
    if len(truth):
        jobs = []
        for name, lesson, rows, path in zip(names, lessons, held, paths, strict=True):
            stage = run.stage(f"trial/{name}/search", lesson.key, validation_key, path)
            jobs.append((stage, lesson.rows, _search, rows, path))
            searches.append(stage)
        _solve_all(run, "Choosing penalties", jobs)

    stage = run.stage("fusion", names, penalties, recipe.fusion, [s.key for s in searches])
    if stage.done():
        return stage
    if searches:
        penalties = [search.notes()["penalty"] for search in searches]
        logits = np.array([search.load()["logits"] for search in searches])
        fusion = Fusion.fit(logits, truth, equal=recipe.fusion == "product")
        accuracy = metrics.mean_class_accuracy(truth, fusion.probabilities(logits).argmax(axis=1))
    columns = {"name": np.array(names, TEXT), "penalty": penalties, "weight": fusion.weights}
    arrays = {name: (["channel"], np.asarray(values)) for name, values in columns.items()}
    stage.save(arrays, taper=fusion.taper, validation_accuracy=accuracy)
    return stage


def fit_classifiers(
    run: Run, title: str, group: str, lessons: Sequence[Lesson], tuned: Stage
) -> list[Stage]:
    jobs = []
    for lesson, penalty in zip(lessons, tuned.load()["penalty"].tolist(), strict=True):
        stage = run.stage(f"{group}/{lesson.channel.name}/classifier", lesson.key, penalty)
        jobs.append((stage, lesson.rows, _fit, penalty))
    _solve_all(run, title, jobs)
    return [job[0] for job in jobs]


def _penalties(channel: Channel) -> Sequence[float]:
    return [channel.penalty] if channel.penalty else linear.PENALTIES[channel.classifier]


def _solve_all(run: Run, title: str, jobs: Sequence[tuple]) -> None:
    """Run the channels side by side, so that one's gradients fill the cluster while another's
    solver takes its step. Each job is a stage, its rows, and a function with its arguments."""

    def run_one(stage: Stage, rows: Rows, use: Callable, *args: object) -> None:
        scratch = Stage(stage.store, f"{stage.name}-step", stage.key, stage.lease)
        solve(run.cluster, rows, scratch, use, stage, *args)

    jobs = sorted((job for job in jobs if not job[0].done()), key=lambda job: -job[1].length)
    if not jobs:
        return
    pool = concurrent.futures.ThreadPoolExecutor(len(jobs))
    try:
        with run.cluster.progress.step(title, len(jobs)) as advance:
            for job in concurrent.futures.as_completed([pool.submit(run_one, *j) for j in jobs]):
                job.result()
                advance()
    finally:
        pool.shutdown(wait=False)  # they stop when the cluster's session does


def _search(
    stage: Stage, held: Rows, penalties: Sequence[float], problem: linear.Problem, logits: _Logits
) -> None:
    penalty, _, scores = linear.search(problem, lambda p: logits(held, p), held.targets, penalties)
    stage.save({"logits": (["validation_image", "class"], scores)}, penalty=penalty)


def _fit(stage: Stage, penalty: float, problem: linear.Problem, _: _Logits) -> None:
    save_parameters(stage, linear.fit(problem, penalty))
