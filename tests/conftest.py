import os
import shutil

import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import TINY

import fgvc_dask as fd
from fgvc_dask.cli import demo_pictures
from fgvc_dask.pipelines.cluster.connect import connect

# For transformers and the released version, which pass on a wait too long for the hub's library.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def client():
    with connect({"workers": 2}) as client:
        yield client


@pytest.fixture(scope="session")
def threads():
    """A real scheduler whose worker is in this process, so that a test can watch what it does."""
    options = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": 0, "host": "127.0.0.1"}
    with (
        LocalCluster(
            processes=False, protocol="tcp", dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The demo's data sets. Tests that change them take `surfaces` or `scenes`."""
    folder = tmp_path_factory.mktemp("data")
    demo_pictures.write_surfaces(f"{folder}/surfaces", train=8, test=3)
    demo_pictures.write_scenes(f"{folder}/scenes", f"{folder}/truth")
    return folder


@pytest.fixture
def surfaces(data, tmp_path):
    return shutil.copytree(data / "surfaces", tmp_path / "surfaces")


@pytest.fixture
def scenes(data, tmp_path):
    return shutil.copytree(data / "scenes", tmp_path / "scenes")


@pytest.fixture(scope="session")
def trained(data, client):
    """The path of a finished classifier, to read only."""
    fd.train(data / "surfaces", data / "trained.zarr", TINY, client=client)
    return data / "trained.zarr"


@pytest.fixture(scope="session")
def segmented(data, client):
    fd.coseg(data / "scenes", data / "segmented.zarr", truth=data / "truth", client=client)
    return data / "segmented.zarr"
