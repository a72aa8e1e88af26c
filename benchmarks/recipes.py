"""Each recipe's accuracy and time beside the probe's, as whole commands on two cores.

    python benchmarks/recipes.py WORK DATASET [CONTENDER...]

A contender is `probe` or a recipe. The stores stay in WORK, for `trust.py` and `loop.py`.
"""

import json
import subprocess
import sys
from pathlib import Path

import commands


def store_of(work, dataset, recipe):
    return Path(work, f"{Path(dataset).name}-{recipe}.zarr")


def main(work, dataset, *contenders):
    for name in contenders or ("probe", "default", "deep", "hybrid"):
        if name == "probe":
            script = Path(__file__).with_name("probe.py")
            found = json.loads(subprocess.check_output([sys.executable, script, dataset]))
        else:
            store = store_of(work, dataset, name)
            cost = commands.run("train", dataset, store, "--recipe", name, "--workers=2", "--json")
            summary = json.loads(cost.printed)
            found = {key: summary[key] for key in ("accuracy", "calibration_error", "channels")}
            found["channels"] = {c: round(a["accuracy"], 3) for c, a in found["channels"].items()}
            found |= {"seconds": cost.seconds, "worker_gb": cost.worker_gb, "steps": cost.steps}
        print(Path(dataset).name, name, json.dumps(found), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
