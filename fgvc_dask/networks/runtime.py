"""ONNX Runtime: on one thread, on a GPU where there is one, and reporting to nobody."""

import functools
import getpass
import itertools
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

Precision = Literal["int8", "float32"]
_CUDA = "CUDAExecutionProvider"
_ERRORS_ONLY = 3


def fastest_precision() -> Precision:
    """The 8-bit operators run only on processors."""
    return "float32" if _gpu_count() else "int8"


def session(graph: bytes, precision: Precision) -> Any:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    # The graphs are already fused, and the runtime's own fusion of sums and norms is slower.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Every layer's session then works in the same memory, which stays in the processor's cache.
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False
    providers: list = ["CPUExecutionProvider"]
    if precision == "float32" and _gpu_count():
        providers.insert(0, (_CUDA, {"device_id": _own_gpu(), "use_tf32": 0}))
    return runtime.InferenceSession(graph, options, providers)


def claim_place(folder: Path) -> tuple[int, object]:
    """The lowest number that nobody else holds, and the lock that holds it while it lives."""
    from filelock import FileLock, Timeout

    for place in itertools.count():
        lock = FileLock(folder / f"{place}.lock", blocking=False, thread_local=False)
        with suppress(Timeout):
            lock.acquire()
            break
    return place, lock


def _own_gpu() -> int:
    """One machine's workers take its GPUs in turn, however they were started."""
    return _own_place()[0] % _gpu_count() if _gpu_count() > 1 else 0


@functools.cache
def _own_place() -> tuple[int, object]:
    folder = Path(tempfile.gettempdir(), f"fgvc-dask-gpus-{getpass.getuser()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return claim_place(folder)


@functools.cache
def _gpu_count() -> int:
    if _CUDA not in _runtime().get_available_providers():
        return 0
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return 0
    present = sum(line.startswith("GPU ") for line in listing.stdout.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return present
    return min(present, sum(name not in ("", "-1") for name in visible.split(",")))


@functools.cache
def _runtime() -> ModuleType:
    # Official builds send usage data to their makers, unless this is set before they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the user's program has registered one
        onnxruntime.create_and_register_allocator(memory, None)
    return onnxruntime
