"""How this package compiles its inner loops."""

import numba

#: Serial and free of the GIL, so that Dask owns the parallelism; cached, so it compiles once.
kernel = numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")

#: The same with strict floating point, for code that holds infinities or breaks ties.
exact_kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
