"""A run's summary, in words."""

from collections.abc import Sequence
from typing import Any

_SCORED = {"test": "test images", "holdout": "images, each held out in turn", "all": "images"}
_LISTED = 20


def summary_text(job: str, summary: dict[str, Any]) -> str:
    left_out = f", {summary['left_out']:,} left out" if summary["left_out"] else ""
    lines = [f"{summary['images']:,} images{left_out}"]
    words = {"classification": _classes, "cosegmentation": _masks, "encoding": _vectors}[job]
    return "\n".join(lines + words(summary))


def evaluation_text(summary: dict[str, Any]) -> str:
    lines = [_accuracy(summary), "Classes, the worst first:"]
    classes = list(summary["classes"].items())
    lines += [f"  {name}: {c['accuracy']:.1%} of {c['images']:,}" for name, c in classes[:_LISTED]]
    if len(classes) > _LISTED:
        lines.append(f"  and {len(classes) - _LISTED:,} more, which --json lists")
    if summary["confusions"]:
        lines.append("The commonest confusions:")
    lines += [
        "  {label} taken for {predicted}: {images:,}".format(**c) for c in summary["confusions"]
    ]
    return "\n".join(lines)


def table_text(columns: Sequence[str], rows: Sequence[Sequence], output: str | None) -> str:
    """The rows as CSV, unless they were written to a file."""
    from fgvc_dask.storage.spreadsheets import to_csv

    if output is not None:
        return f"Wrote {len(rows):,} rows to {output}"
    return to_csv(columns, rows, line_end="\n").removesuffix("\n")


def _masks(summary: dict[str, Any]) -> list[str]:
    lines = [f"Groups: {summary['groups']:,}"] if "groups" in summary else []
    if summary.get("examples"):
        lines.append(f"Examples: {summary['examples']:,}")
    lines.append(f"Without the object: {summary['rejected']:,}")
    if "J" in summary:
        lines.append(
            f"Against {summary['scored']:,} true masks: pixel accuracy P {summary['P']:.1%}, "
            f"overlap J {summary['J']:.1%}"
        )
    if "boundary_IoU" in summary:
        lines[-1] += f", boundary IoU {summary['boundary_IoU']:.1%}"
    return lines


def _vectors(summary: dict[str, Any]) -> list[str]:
    sizes = summary["features"].items()
    arrays = {f"channels/{name}/encoded/vectors": size for name, size in sizes}
    if "embedding" in summary:
        arrays = {"embedding/vectors": summary["embedding"], **arrays}
    return [f"{path}: {size:,} values an image" for path, size in arrays.items()]


def _classes(summary: dict[str, Any]) -> list[str]:
    lines = [f"{summary['classes']:,} classes"]
    if "changes" in summary:
        changes = [f"{n:,} {kind.replace('_', ' ')}" for kind, n in summary["changes"].items() if n]
        lines.append(f"Changes: {', '.join(changes) or 'none'}")
    if summary["accuracy"] is None:
        return [*lines, "No accuracy: no class has a distinct image to spare for scoring."]
    lines.append(_accuracy(summary))
    lines += [f"  {name}: {alone['accuracy']:.1%}" for name, alone in summary["channels"].items()]
    if summary["interval"][0] <= 1 / summary["classes"]:
        lines.append("That cannot be told from chance.")
    if leaks := summary["test_images_also_trained_on"]:
        lines.append(f"{leaks:,} test images are copies of training images, or share their group.")
    return lines


def _accuracy(summary: dict[str, Any]) -> str:
    low, high = summary["interval"]
    return (
        f"Mean per-class accuracy on {summary['scored']:,} {_SCORED[summary['scored_on']]}: "
        f"{summary['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"
    )
