"""What several test files share."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
PROGRAM = [sys.executable, "-m", "fgvc_dask"]

#: The paper's three channels, small enough to train in a second.
TINY = {
    "descriptors": {"sift": {"kind": "sift", "pixels": 6400, "step": 4}},
    "channels": [
        {"name": kind, "descriptor": "sift", "projection": kind, "dimensions": 16, "components": 4}
        for kind in ("pca", "cca", "pcca")
    ],
}

#: One channel whose vectors owe nothing to labels.
PLAIN = TINY | {"channels": [TINY["channels"][0] | {"components": 16, "classifier": "ridge"}]}

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")


def needs_program(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")


def needs_data(name):
    return pytest.mark.skipif(not (SHARED / name).exists(), reason=f"the {name} data is absent")


def released_file(*arguments):
    """What git prints of the released commit, for which ``{}`` stands."""
    command = ["git", "-C", ROOT, *(argument.format("77294d2") for argument in arguments)]
    done = subprocess.run(command, capture_output=True) if shutil.which("git") else None
    if not done or done.returncode:
        pytest.skip("git's history of the released version is absent")
    return done.stdout


def run(*arguments, **options):
    """Run the command line."""
    return subprocess.run(
        [*PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )


def run_json(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def results(store, **options):
    """Every array of a store but those that say where its files are."""
    group = zarr.open_group(str(store), mode="r", **options)
    return {
        path: node[...]
        for path, node in group.members(max_depth=None)
        if isinstance(node, zarr.Array) and not path.startswith(("records/", "images/"))
    }


def assert_same_results(one, other):
    one, other = (s if isinstance(s, dict) else results(s) for s in (one, other))
    assert one.keys() == other.keys()
    assert len(one) > 10
    for path in one:
        np.testing.assert_array_equal(one[path], other[path], err_msg=path)


def stamps(folder):
    """When each file below a folder was written."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in files}
