import os

import psutil
import pytest
from servers import finish, free_port, kill
from support import assert_same_results, needs_linux

import fgvc_dask as fd


def test_a_local_cluster_listens_on_loopback_only(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [s for pid in pids for s in psutil.Process(pid).net_connections("tcp")]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_no_scheduler(data, tmp_path):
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
    client = servers.client("coseg", "scenes", "s", "--masks", "m", cwd=tmp_path, env=environment)
    worker = servers.worker()
    finish(client)
    assert_same_results(tmp_path / "s", segmented)
    assert len(list((tmp_path / "m").iterdir())) == 13
    assert "Receive client connection" in servers.logs()
    assert scheduler.poll() is worker.poll() is None
