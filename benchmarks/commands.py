"""Time a whole command, and watch its memory.

python benchmarks/commands.py train CUB_200_2011 cub.zarr --workers 2
"""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import psutil


@dataclass
class Cost:
    seconds: float
    steps: dict[str, float]
    client_gb: float
    worker_gb: float  #: the peak of the worker that needed most
    printed: str


def run(*arguments, **options):
    peaks = {}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, command = (
            time.perf_counter(),
            [sys.executable, "-m", "fgvc_dask", *map(str, arguments)],
        )
        client = psutil.Popen(command, stdout=output, stderr=errors, **options)
        while client.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in (client, *client.children(recursive=True)):
                    peaks[process.pid] = max(
                        peaks.get(process.pid, 0), process.memory_info().rss / 1e9
                    )
                client.wait(0.2)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        printed, progress = output.read(), errors.read()
    if client.returncode:
        raise subprocess.SubprocessError(progress)
    steps = {title: float(s) for title, s in re.findall(r"^(.+): ([\d.]+) s$", progress, re.M)}
    return Cost(seconds, steps, peaks.pop(client.pid, 0), max(peaks.values(), default=0), printed)


if __name__ == "__main__":
    print(json.dumps(vars(run(*sys.argv[1:])), indent=1))
