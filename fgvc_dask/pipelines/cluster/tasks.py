"""The pieces that graphs are built from."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS now, so that every task limits it too)
from dask.delayed import Delayed

from fgvc_dask import __version__
from fgvc_dask.errors import Error
from fgvc_dask.pipelines.threads import single_threaded

_FAN_IN = 4


class Call:
    """A function with its first arguments, which Dask passes along without looking inside."""

    def __init__(self, function: Callable, *args: Any) -> None:
        self.function, self.args, self.version = function, args, __version__
        self.__name__ = function.__name__.lstrip("_")

    def __call__(self, *more: Any) -> Any:
        if self.version != __version__:  # a worker that joined after the checks
            raise Error(f"A worker has fgvc-dask {__version__}: install {self.version} on it.")
        try:
            with single_threaded():
                return self.function(*self.args, *more)
        except MemoryError:
            raise Error(
                "A worker has too little memory: give each more, or start fewer, and run the same "
                "command again."
            ) from None


def task(function: Callable, *args: Any, after: Sequence[Delayed] = ()) -> Delayed:
    """A task that calls ``function(*args, *results)``, with the results of the tasks ``after``."""
    return dask.delayed(Call(function, *args), pure=False)(*after)


def tree(merge: Callable, leaves: Sequence[Delayed]) -> Delayed:
    """Reduce by ``merge(*parts)``, in an order that depends only on the number of leaves."""
    while len(leaves) > 1:
        starts = range(0, len(leaves), _FAN_IN)
        leaves = [task(merge, after=leaves[start : start + _FAN_IN]) for start in starts]
    return leaves[0]
