import pytest
from servers import Servers

import fgvc_dask as fd
from fgvc_dask.cli import demo_pictures
from fgvc_dask.pipelines.cluster.connect import connect

#: Slow enough to be stopped part of the way.
RECIPES = {
    "train": """
descriptors.sift = { kind = "sift", step = 2 }
channels = [
    { name = "pcca", descriptor = "sift", projection = "pcca", dimensions = 16, components = 4 },
]
""",
    "coseg": """
base = "paper"
superpixels.count = 60
cut.iterations = 2
""",
}


@pytest.fixture
def servers(tmp_path_factory):
    servers = Servers(tmp_path_factory.mktemp("servers"))
    yield servers
    servers.close()


@pytest.fixture(scope="session")
def jobs(data):
    """Each job's images and recipe, with the results of an undisturbed run on one worker."""
    demo_pictures.write_surfaces(f"{data}/train-images", train=4, test=1)
    demo_pictures.write_scenes(f"{data}/coseg-images", f"{data}/coseg-truth", count=8)
    jobs = {n: (data / f"{n}-images", data / f"{n}.toml", data / f"{n}.zarr") for n in RECIPES}
    with connect({"workers": 1}) as client:
        for name, (images, recipe, store) in jobs.items():
            recipe.write_text(RECIPES[name])
            getattr(fd, name)(images, store, recipe, client=client)
    return jobs
