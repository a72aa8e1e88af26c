"""Progress, on stderr: a bar for each step in a terminal, and a line for each elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False)
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True, emoji=False)

    @contextmanager
    def step(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields a function to call as each of ``total`` parts is done. No title shows nothing."""
        if not title:
            yield lambda: None
            return
        start, bar = time.monotonic(), self._bars.add_task(title, total=total)
        self._bars.start()
        try:
            yield lambda: self._bars.advance(bar)
        finally:
            if not self._bars.disable:
                self._bars.stop()
            self._bars.remove_task(bar)
        self._console.print(f"{title}: {time.monotonic() - start:.1f} s")

    def counted(self, title: str, parts: Iterator, total: int) -> Iterator:
        """The parts, as a step that advances with each."""
        with self.step(title, total) as advance:
            for part in parts:
                advance()
                yield part
