"""A store from someone else chooses its paths, sizes and attributes, and none is trusted."""

import http.server
import shutil
import threading
from pathlib import Path

import pytest

import fgvc_dask as fd
from fgvc_dask.storage.image_tables import IMAGES, catalogue_layout, write_catalogue
from fgvc_dask.storage.lease import hold_lease
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.tables import Table


@pytest.fixture(params=["trained", "segmented"])
def store(request, tmp_path):
    return Store.open(shutil.copytree(request.getfixturevalue(request.param), tmp_path / "s.zarr"))


def rewrite(store, **columns):
    images = store.images()
    for name, value in columns.items():
        getattr(images, name)[:] = value
    layout = catalogue_layout(images)
    with hold_lease(store.location) as lease:
        table = Table(store.location, IMAGES, layout.key, lease)
        table.declare(layout)
        write_catalogue(table, images)
    store.amend(stages=store.attributes["stages"] | {IMAGES: layout.key})


def pictures_in_report(store):
    return Path(fd.report(store.location)).read_bytes().count(b"data:image/jpeg")


def test_no_address_in_the_store_is_requested(store):
    connections = []

    class Server(http.server.HTTPServer):
        def verify_request(self, request, address):
            connections.append(address)
            return False

    with Server(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        rewrite(store, path=f"http://127.0.0.1:{server.server_port}/a.png")
        shown = pictures_in_report(store)
        server.shutdown()
    assert (shown, connections) == (0, [])


@pytest.mark.parametrize("digest", ["", "0" * 24])
def test_no_picture_is_shown_that_the_store_cannot_vouch_for(store, data, digest):
    rewrite(store, path=f"{data}/truth/cup-00.png", digest=digest)
    assert pictures_in_report(store) == 0


def test_the_stores_sizes_are_not_believed(store):
    assert pictures_in_report(store) > 0
    rewrite(store, width=10**6, height=10**6)
    assert pictures_in_report(store) == 0


def test_its_attributes_choose_no_template_and_crash_nothing(store):
    store.amend(title="mine", sheet=0)
    assert pictures_in_report(store) > 0
    store.amend(summary={"images": "many"})
    with pytest.raises(fd.Error, match="does not hold what its job writes"):
        fd.report(store.location)
    store.amend(job="../base")
    with pytest.raises(fd.Error, match="has no report"):
        fd.report(store.location)
