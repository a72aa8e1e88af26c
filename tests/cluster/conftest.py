import pytest
from servers import Servers

import fgvc_dask as fd

RECIPE = """
descriptors.sift = { kind = "sift", step = 2 }
channels = [{ name = "pcca", descriptor = "sift", projection = "pcca", components = 4 }]
"""


@pytest.fixture
def servers(tmp_path_factory):
    servers = Servers(tmp_path_factory.mktemp("servers"))
    yield servers
    servers.close()


@pytest.fixture(scope="session")
def jobs(data):
    """Each job's images and recipe, with the results of an undisturbed run on one worker."""
    from fgvc_dask.pipelines.cluster.connect import connect

    (data / "slow.toml").write_text(RECIPE)
    jobs = {"train": (data / "surfaces", data / "slow.toml"), "coseg": (data / "scenes", "paper")}
    with connect({"workers": 1}) as client:
        for name, (images, recipe) in jobs.items():
            getattr(fd, name)(images, data / f"{name}.zarr", recipe, client=client)
    return {name: (*job, data / f"{name}.zarr") for name, job in jobs.items()}
