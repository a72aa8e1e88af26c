"""A run's summary, in words."""

from typing import Any

_SCORED = {"test": "test images", "holdout": "held-out images"}


def describe(job: str, summary: dict[str, Any]) -> str:
    left_out = f", {summary['left_out']:,} left out" if summary["left_out"] else ""
    lines = [f"{summary['images']:,} images{left_out}"]
    words = {"classification": _classes, "cosegmentation": _masks, "encoding": _vectors}[job]
    return "\n".join(lines + words(summary))


def _masks(summary: dict[str, Any]) -> list[str]:
    lines = [f"Groups: {summary['groups']:,}", f"Without the object: {summary['rejected']:,}"]
    if "J" in summary:
        lines.append(
            f"Against {summary['scored']:,} true masks: pixel accuracy P {summary['P']:.1%}, "
            f"overlap J {summary['J']:.1%}"
        )
    return lines


def _vectors(summary: dict[str, Any]) -> list[str]:
    sizes = summary["features"].items()
    return [f"channels/{name}/encoded/vectors: {size:,} values an image" for name, size in sizes]


def _classes(summary: dict[str, Any]) -> list[str]:
    lines = [f"{summary['classes']:,} classes"]
    if summary["accuracy"] is None:
        return [*lines, "No accuracy: no class has an image to spare for scoring."]
    low, high = summary["interval"]
    lines.append(
        f"Mean per-class accuracy on {summary['scored']:,} {_SCORED[summary['scored_on']]}: "
        f"{summary['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"
    )
    lines += [f"  {name}: {alone['accuracy']:.1%}" for name, alone in summary["channels"].items()]
    if repeats := summary["test_images_also_trained_on"]:
        lines.append(f"{repeats:,} test images are identical to training images.")
    return lines
