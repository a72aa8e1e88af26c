"""Real schedulers, workers and an S3 server, each a process of its own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

from support import PROGRAM

DASK = [sys.executable, "-m", "dask"]
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SECRET = "not-for-any-store-or-log"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.005)


def kill(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Servers:
    """Starts processes in a folder of their own, and ends them all."""

    def __init__(self, folder):
        self.folder, self.processes, self.environment = folder, [], dict(os.environ)
        self.scheduler_file = folder / "scheduler.json"

    def start(self, *command, **options):
        log = (self.folder / f"{len(self.processes)}.log").open("w")
        defaults = {"cwd": self.folder, "stdout": log, "stderr": log, "env": self.environment}
        process = subprocess.Popen(
            list(map(str, command)), text=True, start_new_session=True, **defaults | options
        )
        self.processes.append(process)
        return process

    def scheduler(self, host="127.0.0.1", inside=()):
        self.scheduler_file.unlink(missing_ok=True)
        where = ["--host", host, "--port", 0, "--scheduler-file", self.scheduler_file]
        process = self.start(*inside, *DASK, "scheduler", *where, *NO_DASHBOARD)
        wait_until(lambda: self.scheduler_file.exists() and self.scheduler_file.stat().st_size)
        self.address = json.loads(self.scheduler_file.read_text())["address"]
        return process

    def worker(self, host="127.0.0.1", inside=(), preload=None, nanny=False):
        options = ["--host", host, "--nthreads", 1, "--nanny" if nanny else "--no-nanny"]
        options += ["--preload", preload] if preload else []
        return self.start(*inside, *DASK, "worker", self.address, *options, *NO_DASHBOARD)

    def client(self, *arguments, inside=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.start(*inside, *PROGRAM, *arguments, **pipes, **options)

    def bucket(self, host="127.0.0.1", inside=()):
        """Start SeaweedFS, or start it again, and point every later process at it."""
        if not hasattr(self, "ports"):
            self.ports = {
                f"{part}.port{kind}": free_port()
                for part in ("master", "volume", "filer", "s3")
                for kind in ("", ".grpc")
            }
        keys = [{"accessKey": "tester", "secretKey": SECRET}]
        identity = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.bucket_settings = {
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://{host}:{self.ports['s3.port']}",
            "NO_PROXY": host,
            "no_proxy": host,
        }
        self.environment |= self.bucket_settings
        process = self.start(
            *inside, "weed", "server", "-s3", "-dir=.", f"-ip={host}", f"-ip.bind={host}",
            "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0",
            *(f"-{name}={port}" for name, port in self.ports.items()),
        )  # fmt: skip
        self.s3(
            "for _ in range(200):\n"
            "    with suppress(Exception):\n"
            "        fs.exists('bucket') or fs.mkdir('bucket'); fs.pipe('bucket/up', b'!'); break\n"
            "    time.sleep(0.3)",
            inside,
        )
        return process

    def s3(self, code, inside=()):
        """Run code that has the bucket's file system as ``fs``, where the bucket can be reached."""
        start = "import s3fs, time; from contextlib import suppress; fs = s3fs.S3FileSystem()\n"
        assert self.start(*inside, sys.executable, "-c", start + code).wait(120) == 0, self.logs()

    def logs(self):
        return "\n".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    def close(self):
        for process in self.processes:
            if process.returncode is None:
                kill(process)


def finish(client, status=0):
    """A client's standard output and error, once it has ended as it should."""
    output, errors = client.communicate(timeout=180)
    assert client.returncode == status, errors
    assert "Traceback" not in errors, errors
    return output + errors
