"""The peer: Debian's ``libvlfeat1``, through ctypes."""

import ctypes
from ctypes import POINTER, c_double, c_float, c_int, c_size_t, c_void_p

import numpy as np

_lib = ctypes.CDLL("libvl.so.1")
_lib.vl_set_num_threads(c_size_t(1))
_FLOAT, _IMPROVED = 1, 3


class _Dsift(ctypes.Structure):
    """``VlDsiftFilter``, whose accessors are inline and so absent from the library."""

    _fields_ = (
        ("size_step_bounds", c_int * 8),
        ("geometry", c_int * 5),
        ("flat_window", c_int),
        ("window_size", c_double),
        ("count", c_int),
        ("length", c_int),
        ("frames", POINTER(c_double)),
        ("descriptors", POINTER(c_float)),
    )


_lib.vl_dsift_new_basic.restype = POINTER(_Dsift)
_lib.vl_gmm_new.restype = c_void_p
_lib.vl_gmm_cluster.restype = c_double
for _name in ("means", "covariances", "priors"):
    getattr(_lib, f"vl_gmm_get_{_name}").restype = POINTER(c_float)


def _pointer(array):
    return array.ctypes.data_as(c_void_p)


def dense_sift(rgb, step, bin_size):
    """Flat-window SIFT of each plane: three float32 (n, 128) arrays, and the centres (n, 2)."""
    height, width, _ = rgb.shape
    handle = _lib.vl_dsift_new_basic(width, height, step, bin_size)
    state = handle.contents
    state.flat_window = 1
    planes = []
    for plane in np.moveaxis(rgb, 2, 0).astype(np.float32, order="C"):
        _lib.vl_dsift_process(handle, _pointer(plane))
        planes.append(np.ctypeslib.as_array(state.descriptors, (state.count, 128)).copy())
    xy = np.ctypeslib.as_array(state.frames, (state.count, 4))[:, :2].copy()
    _lib.vl_dsift_delete(handle)
    return planes, xy


def fisher_vector(x, weights, means, variances):
    """The improved Fisher vector. Every array is float32 and contiguous."""
    out = np.empty(2 * means.size, np.float32)
    k, d = map(c_size_t, means.shape)
    _lib.vl_fisher_encode(
        _pointer(out), _FLOAT, _pointer(means), d, k, _pointer(variances), _pointer(weights),
        _pointer(x), c_size_t(len(x)), _IMPROVED,
    )  # fmt: skip
    return out


def mixture(x, components, iterations):
    """Weights, means and variances, fitted to contiguous float32 rows."""
    handle = c_void_p(_lib.vl_gmm_new(_FLOAT, c_size_t(x.shape[1]), c_size_t(components)))
    _lib.vl_gmm_set_max_num_iterations(handle, c_size_t(iterations))
    _lib.vl_gmm_cluster(handle, _pointer(x), c_size_t(len(x)))
    shape = components, x.shape[1]
    fitted = [
        np.ctypeslib.as_array(getattr(_lib, f"vl_gmm_get_{name}")(handle), size).copy()
        for name, size in (("priors", shape[:1]), ("means", shape), ("covariances", shape))
    ]
    _lib.vl_gmm_delete(handle)
    return fitted
