"""Side-by-side timing, shared by every benchmark."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Row:
    """One comparison: our seconds, and each peer's, on the same input."""

    feature: str
    case: str
    ours: float
    peers: dict[str, float]
    note: str = ""

    def __str__(self) -> str:
        peers = ", ".join(f"{name} {_spell(seconds)}" for name, seconds in self.peers.items())
        ratio = f"{min(self.peers.values()) / self.ours:.1f}x" if self.peers else ""
        cells = [self.feature, self.case, _spell(self.ours), peers, ratio, self.note]
        return f"| {' | '.join(cells)} |"


HEADER = "| feature | input | ours | peers | against the fastest | note |\n" + "| --- " * 6 + "|"


def compare(
    feature: str, case: str, ours: Callable, peers: dict[str, Callable], *, seconds: float = 1
) -> Row:
    """Run the contenders in turn for about ``seconds``, or once, and keep each one's best time."""
    contenders = {"": ours, **peers}
    ours()  # compile
    best = dict.fromkeys(contenders, float("inf"))
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for name, run in contenders.items():
            best[name] = min(best[name], timed(run))
    return Row(feature, case, best.pop(""), best)


def timed(run: Callable) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _spell(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
