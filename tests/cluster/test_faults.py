import os
import signal
import time

import psutil
import pytest
from servers import finish, kill, wait_until
from support import TINY, assert_same_results, needs_linux, run_json

import fgvc_dask as fd
from fgvc_dask.pipelines.inventory import CRASHES

#: Records that appear early in each job, and later.
MOMENTS = {
    "train": ("descriptors.sift/c.1", "channels.pcca.encoded/c.1"),
    "coseg": ("graphs/c.0", "alignments/c.1"),
}


@pytest.mark.parametrize("job", MOMENTS)
def test_a_killed_worker_and_then_a_killed_client(servers, jobs, tmp_path, job):
    (images, recipe, undisturbed), store = jobs[job], tmp_path / "s"
    early, later = (store / "records" / record for record in MOMENTS[job])
    servers.scheduler()
    command = job, images, store, "--recipe", recipe, "--scheduler-file", servers.scheduler_file
    worker, client = servers.worker(), servers.client(*command)
    wait_until(early.exists)
    kill(worker)
    servers.worker(), servers.worker()
    wait_until(later.exists)
    kill(client)
    with pytest.raises(fd.Error, match="unfinished"):
        fd.open(store)
    written = later.stat().st_mtime_ns
    finish(servers.client(*command))
    assert_same_results(store, undisturbed)
    assert later.stat().st_mtime_ns == written


@needs_linux
def test_a_full_disk_and_then_a_lost_scheduler(servers, jobs, tmp_path):
    (images, recipe, undisturbed), store = jobs["train"], tmp_path / "s"
    command = "train", images, store, "--recipe", recipe, "--scheduler-file", servers.scheduler_file
    scheduler, worker = servers.scheduler(), psutil.Process(servers.worker().pid)
    room = worker.rlimit(psutil.RLIMIT_FSIZE)
    worker.rlimit(psutil.RLIMIT_FSIZE, (1_000_000, room[1]))
    assert "Cannot write" in finish(servers.client(*command), status=1)
    worker.rlimit(psutil.RLIMIT_FSIZE, room)

    client = servers.client(*command)
    wait_until((store / "records/descriptors.sift/c.2").exists)
    kill(scheduler)
    assert "connection to the scheduler was lost" in finish(client, status=1)
    servers.scheduler(), servers.worker()
    finish(servers.client(*command))
    assert_same_results(store, undisturbed)


def test_ctrl_c_stops_promptly_and_leaves_no_process(servers, jobs, tmp_path):
    (images, recipe, _), store = jobs["train"], tmp_path / "s"
    client = servers.client("train", images, store, "--recipe", recipe, "--workers", 1)
    wait_until((store / "records/descriptors.sift/c.1").exists)
    children, start = psutil.Process(client.pid).children(recursive=True), time.monotonic()
    os.killpg(client.pid, signal.SIGINT)
    finish(client, status=130)
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children), 10)
    assert time.monotonic() - start < 30
    assert not (store / ".lease").exists()


CRASH = """
import os
from fgvc_dask.storage.images import Image
def crashing(image, *arguments, load=Image.load):
    return os._exit(1) if "train/fur/03" in image.name else load(image, *arguments)
Image.load = crashing
"""


def test_an_image_that_crashes_its_worker_is_named_and_tried_again_by_the_next_run(
    servers, surfaces, trained, tmp_path, client
):
    servers.environment["DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES"] = "0"
    servers.scheduler(), servers.worker(preload=CRASH, nanny=True)
    result = fd.train(surfaces, tmp_path / "s", TINY, scheduler=servers.address)
    assert [(i.name, i.error) for i in result.images if i.error] == [("train/fur/03.png", CRASHES)]
    fd.train(surfaces, tmp_path / "s", TINY, client=client)
    assert_same_results(tmp_path / "s", trained)


@needs_linux
def test_an_image_that_crashes_a_short_predict_is_named(data, trained, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CRASH)
    settings = {"PYTHONPATH": str(tmp_path), "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    paths = [data / f"surfaces/train/fur/0{number}.png" for number in (2, 3)]
    sound, crashing = run_json("predict", trained, *paths, env=os.environ | settings)["predictions"]
    assert (sound["label"], crashing["error"]) == ("fur", CRASHES)


@needs_linux
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_predict_leaves_no_fork(servers, jobs, stop):
    images, _, store = jobs["train"]
    client = psutil.Process(servers.client("predict", store, *[images] * 4).pid)
    wait_until(client.children)
    forks = client.children()
    client.send_signal(stop)
    wait_until(lambda: not any(f.is_running() and f.status() != "zombie" for f in forks), 10)
    assert "Traceback" not in servers.processes[0].communicate()[1]
