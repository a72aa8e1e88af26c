import os
import subprocess

import pytest
from servers import SECRET, finish, kill
from support import assert_same_results, needs_program, run_json

pytestmark = needs_program("weed")
HEAD, NODE = "10.77.0.1", "10.77.0.2"


def test_a_run_in_a_bucket_resumes_after_the_bucket_was_away(servers, jobs, tmp_path):
    images, recipe, undisturbed = jobs["train"]
    bucket = servers.bucket()
    servers.scheduler(), servers.worker()
    servers.s3(f"fs.put('{images}', 'bucket/images', recursive=True)")
    places = "s3://bucket/images", "s3://bucket/s.zarr"
    command = "train", *places, "--recipe", recipe, "--scheduler", servers.address
    client = servers.client(*command)
    assert any(line.startswith("Extracting") for line in client.stderr)
    kill(bucket)
    printed = finish(client, status=1)
    assert "run the same command again" in printed

    servers.bucket()
    printed += finish(servers.client(*command))
    assert "moon" in finish(servers.client("predict", places[1], f"{places[0]}/test/moon/00.png"))
    servers.s3(f"fs.get('bucket/s.zarr', '{tmp_path}/copy', recursive=True)")
    assert_same_results(tmp_path / "copy", undisturbed)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert SECRET not in printed + servers.logs() + stored.decode(errors="replace")


@pytest.fixture
def hosts():
    """Two network namespaces on one wire, each as the words that run a command in it."""
    head, node = (f"fgvc-{name}-{os.getpid()}" for name in ("head", "node"))
    if subprocess.run(["ip", "netns", "add", head], capture_output=True).returncode:
        pytest.skip("network namespaces need root")
    steps = [f"netns add {node}", f"-n {head} link add eth0 type veth peer eth0 netns {node}"]
    for name, address in ((head, HEAD), (node, NODE)):
        steps += [f"-n {name} addr add {address}/24 dev eth0"]
        steps += [f"-n {name} link set {link} up" for link in ("lo", "eth0")]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in (head, node)]
    finally:
        for name in (head, node):
            subprocess.run(["ip", "netns", "delete", name])


@needs_program("ip")
def test_hosts_with_no_shared_disk_match_a_local_run(hosts, servers, jobs, data, tmp_path):
    head, node = hosts
    servers.bucket(HEAD, head)
    plain = dict(servers.environment)
    servers.environment["DASK_CONFIG"] = run_json("certificates", servers.folder / "a")[
        "dask_config"
    ]
    hiding = [
        "sh",
        "-c",
        f'mount -t tmpfs none {data} && mount -t tmpfs none {tmp_path} && exec "$@"',
        "-",
    ]
    servers.scheduler(HEAD, head), servers.worker(NODE, [*node, *hiding])
    assert servers.address.startswith("tls://")
    images, recipe, undisturbed = jobs["coseg"]
    places = f"s3://bucket/{images.name}", "s3://bucket/s.zarr"
    servers.s3(f"fs.put('{images}', '{places[0]}', recursive=True)", head)
    command = "coseg", *places, "--recipe", recipe, "--scheduler", servers.address
    finish(servers.client(*command, inside=head))
    servers.s3(f"fs.get('{places[1]}', '{tmp_path}/copy', recursive=True)", head)
    assert_same_results(tmp_path / "copy", undisturbed)

    stranger = plain | {
        "DASK_CONFIG": run_json("certificates", servers.folder / "b")["dask_config"]
    }
    assert "Cannot reach" in finish(servers.client(*command, inside=head, env=stranger), status=1)
