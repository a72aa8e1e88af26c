"""How this package compiles its inner loops."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# All of LLVM's fast-math flags but the two that estimate quotients and roots. Only a loop's vector
# form estimates, and for short arrays their addresses choose the form, so results would not repeat.
_LIBERTIES = {"nnan", "ninf", "nsz", "contract", "reassoc"}


class _QuickCache(FunctionCache):
    """Loads machine code without starting Numba's compiler, which takes 0.3 s and imports SciPy.

    Compiled code needs only Numba's allocator. So no kernel may call BLAS or LAPACK.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Serial and free of the GIL, so Dask owns the parallelism; cached, so it compiles once."""
    return _compiled(function, fastmath=_LIBERTIES)


def exact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """The same with strict floating point, for code that holds infinities or breaks ties."""
    return _compiled(function, fastmath=False)


def _compiled[Function: Callable[..., Any]](
    function: Function, fastmath: set[str] | bool
) -> Function:
    dispatcher = numba.njit(function, nogil=True, fastmath=fastmath, error_model="numpy")
    dispatcher._cache = _QuickCache(function)
    return dispatcher
