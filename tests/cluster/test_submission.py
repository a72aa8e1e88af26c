import os
import re
import subprocess
import sys

import psutil
import pytest
from distributed import Client, LocalCluster
from servers import finish, free_port, kill
from support import ROOT, assert_same_results, needs_linux

import fgvc_dask as fd
from fgvc_dask.pipelines.cluster.launcher import WORKER_ENVIRONMENT
from fgvc_dask.pipelines.cluster.session import open_cluster
from fgvc_dask.pipelines.cluster.tasks import task


def test_a_local_cluster_listens_on_loopback_only(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [s for pid in pids for s in psutil.Process(pid).net_connections("tcp")]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_no_scheduler(data, tmp_path, monkeypatch):
    monkeypatch.setattr("fgvc_dask.pipelines.cluster.connect._CONNECT_SECONDS", 1)
    with pytest.raises(fd.Error, match="Cannot reach a Dask scheduler"):
        fd.coseg(data / "scenes", tmp_path / "s", scheduler=f"127.0.0.1:{free_port()}")
    with pytest.raises(fd.Error, match=r"There is no .*none\.json"):
        fd.coseg(data / "scenes", tmp_path / "s", scheduler_file=tmp_path / "none.json")


@needs_linux
def test_what_would_fail_late_is_named_early(servers, scenes, tmp_path, monkeypatch):
    def refused(message, images=scenes, store=tmp_path / "s", wait=60):
        with pytest.raises(fd.Error, match=message):
            fd.coseg(images, store, scheduler=servers.address, wait=wait)

    servers.scheduler()
    refused("no workers for 1 s", wait=1)
    for preload, message in {
        "import sys; sys.modules['fgvc_dask'] = None": "does not have fgvc-dask",
        "import fgvc_dask; fgvc_dask.__version__ = '0.0'": "has fgvc-dask 0.0",
    }.items():
        worker = servers.worker(preload=preload)
        refused(message)
        kill(worker)
    servers.worker()
    monkeypatch.chdir(tmp_path)  # /proc/self/cwd is then another folder for the worker
    refused("cannot read the image", images="/proc/self/cwd/scenes")
    refused("does not see the same store", store="/proc/self/cwd/s")


def test_dasks_own_setting_relative_paths_and_a_late_worker(servers, scenes, segmented, tmp_path):
    scheduler = servers.scheduler()
    environment = os.environ | {"DASK_SCHEDULER_ADDRESS": servers.address}
    command = "coseg", "scenes", "s", "--masks", "m", "--truth", segmented.parent / "truth"
    client = servers.client(*command, cwd=tmp_path, env=environment)
    worker = servers.worker()
    finish(client)
    assert_same_results(tmp_path / "s", segmented)
    assert len(list((tmp_path / "m").glob("*.png"))) == 13
    assert "Receive client connection" in servers.logs()
    assert scheduler.poll() is worker.poll() is None


def test_a_cluster_with_no_workers_is_not_waited_for_unless_it_adapts():
    with (
        LocalCluster(
            n_workers=0,
            processes=False,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        with (
            pytest.raises(fd.Error, match="no workers for 0 s"),
            open_cluster({"client": client, "wait": 0}),
        ):
            pass
        local.adapt(minimum=0, maximum=1, interval="50 ms")
        with open_cluster({"client": client}) as cluster:
            assert cluster.compute("", [task(abs, -2)]) == [2]


WARMED_UP = """
import os, sys
from fgvc_dask.pipelines.cluster.launcher import allow_forking, warm_up
allow_forking()
warm_up("colorsys", {})
from fgvc_dask.pipelines.cluster.connect import connect

def state():
    return "colorsys" in sys.modules, os.environ["MALLOC_TRIM_THRESHOLD_"]

with connect({"workers": 1}) as client:
    print(*client.submit(state).result(), "MALLOC_MMAP_THRESHOLD_" in os.environ)
print("MALLOC_MMAP_THRESHOLD_" in os.environ)
"""


@needs_linux
def test_warm_workers_have_their_imports_and_none_from_the_working_folder(tmp_path, monkeypatch):
    for name in WORKER_ENVIRONMENT:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "script.py").write_text(WARMED_UP)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/colorsys.py").write_text("print('imported from the data')")
    command = [sys.executable, tmp_path / "script.py"]
    done = subprocess.run(command, cwd=tmp_path / "data", capture_output=True, text=True)
    assert done.stdout.split() == ["True", str(2**28), "True", "False"], done.stderr


@pytest.mark.parametrize(
    "name", ["deploy/compose.yaml", "deploy/kubernetes.yaml", "docs/clusters.md"]
)
def test_workers_are_told_their_memory(name):
    commands = re.findall(r"dask,? worker.*--nthreads.*", (ROOT / name).read_text("utf-8"))
    assert [bool(re.search("--memory-limit[ =]4GiB", command)) for command in commands] == [True]


@needs_linux
def test_the_slurm_script_hands_its_workers_their_settings(tmp_path):
    programs = {
        "fgvc-dask": 'if [ $1 = certificates ]; then mkdir "$2"; '
        "else until [ -s seen ]; do sleep 0.05; done; fi",
        "dask": 'echo up >"$3"; exec sleep 60',
        "srun": '(env; echo "$@") >part; mv part seen; exec sleep 60',
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_SUBMIT_DIR": ".", "SLURM_JOB_ID": "1", "SLURM_CPUS_PER_TASK": "2"}
    environment = job | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_MEM_PER_CPU": "3000"}
    command = ["bash", ROOT / "deploy/slurm.sh", "train"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=60)
    seen = (tmp_path / "seen").read_text()
    assert "--memory-limit 6000MiB" in seen
    for name in ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"):
        assert f"{name}={WORKER_ENVIRONMENT[name]}" in seen.splitlines()
