"""Every feature beside its fastest peer, as one Markdown table.

    python benchmarks/speed.py CUB_200_2011 ICOSEG [BENCHMARK...]

It needs Debian's libvlfeat1, and the package's benchmark extra.
"""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import stages
import whole_jobs
from timing import HEADER

from fgvc_dask.pipelines.threads import single_threaded

BENCHMARKS = [
    stages.sift,
    stages.fisher,
    stages.limits,
    stages.mixtures,
    stages.cca,
    stages.grabcut,
    stages.superpixel_graph,
    stages.deep,
    whole_jobs.paper_on_a_thousand,
    whole_jobs.paper_on_cub,
    whole_jobs.coseg,
    whole_jobs.starting,
]


def main(cub, icoseg, *names):
    by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch, single_threaded():
        places = SimpleNamespace(cub=Path(cub), icoseg=Path(icoseg), scratch=Path(scratch))
        for name in names or by_name:
            for row in by_name[name](places):
                print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
