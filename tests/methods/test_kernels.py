import subprocess
import sys

import numpy as np
from support import ROOT

import fgvc_dask as fd
from fgvc_dask.methods.mixtures import fit_mixture

#: LLVM aborts if a kernel needs a symbol that only the compiler's start provides.
LOAD_ALL = """
import importlib, sys
from numba.core.dispatcher import Dispatcher
from fgvc_dask.methods.descriptors.sift import dense_sift
import numpy as np

dense_sift(np.zeros((20, 20), np.uint8))
assert "scipy.linalg" not in sys.modules
for name in sys.argv[1:]:
    for kernel in vars(importlib.import_module(name)).values():
        if isinstance(kernel, Dispatcher):
            for signature, *_ in kernel._cache._cache_file._load_index():
                kernel._cache.load_overload(signature, kernel.targetctx)
"""


def test_compiled_kernels_load_without_the_compiler():
    fd.dense_sift(np.zeros((20, 20), np.uint8))
    sources = [p for p in (ROOT / "fgvc_dask").rglob("*.py") if "kernel\n" in p.read_text("utf-8")]
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in sources]
    done = subprocess.run([sys.executable, "-c", LOAD_ALL, *modules], capture_output=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr.decode()


def test_results_do_not_depend_on_where_short_arrays_lie(rng):
    """A loop runs in its scalar form if its arrays happen to lie close together."""
    mixture, clutter = fit_mixture(rng.normal(size=(500, 8)), 4, rng), []
    for length in range(8, 64):
        x, results = rng.normal(size=(length, 8)), set()
        for size in rng.integers(1, 300, 40):
            clutter.append(np.empty(size, np.uint8))
            results.add(mixture.statistics(x).first.tobytes())
        assert len(results) == 1, length
