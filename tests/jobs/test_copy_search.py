import numpy as np
import pytest
from PIL import Image
from support import TINY

import fgvc_dask as fd
from fgvc_dask.methods.copies import FINGERPRINT_LENGTH, fingerprint
from fgvc_dask.pipelines.classification import copies
from fgvc_dask.pipelines.cluster.session import open_cluster
from fgvc_dask.pipelines.runs import Run
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.images import Image as Listed
from fgvc_dask.storage.lease import hold_lease
from fgvc_dask.storage.store import Store
from fgvc_dask.storage.tables import Column, Layout


def tiles(count):
    """Random patterns, always the same ones."""
    coarse = np.random.default_rng(0).integers(256, size=(count, 10, 10, 3), dtype=np.uint8)
    return [np.asarray(Image.fromarray(rgb).resize((80, 80))) for rgb in coarse]


@pytest.mark.parametrize("limits", [{}, {"ALL_AT_ONCE": 20, "PER_CELL": 12, "PER_SLAB": 40}])
def test_copies_are_found_among_few_images_and_among_many(tmp_path, client, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(copies, name, value)
    pictures = [*tiles(50), *(tile[2:, -3::-1] for tile in tiles(50))]
    printed = np.array([fingerprint(np.ascontiguousarray(rgb)) for rgb in pictures])
    images = Catalogue.of(Listed("", str(row), error="lost" * (row == 7)) for row in range(100))
    columns = {copies.COLUMN: Column(np.uint8, {"byte": FINGERPRINT_LENGTH})}
    store = Store.open_or_create(tmp_path / "s")
    with hold_lease(store.location) as lease, open_cluster({"client": client}) as cluster:
        run = Run(cluster, images, store, lease)
        table = run.table("fingerprints", Layout(columns, 100, 25, dict.fromkeys(range(4), 0)))
        for block, part in enumerate(np.split(printed, 4)):
            table.write(block, {copies.COLUMN: part})
        pairs, similarity = copies.find_copies(run, table)
    assert sorted(pairs.tolist()) == [[row, row + 50] for row in range(50) if row != 7]
    assert similarity.min() > 0.9


def test_meaningless_labels_on_bursts_score_at_chance(tmp_path, client):
    for scene, tile in enumerate(tiles(24)):
        folder = tmp_path / "bursts" / "ab"[scene % 2]
        folder.mkdir(parents=True, exist_ok=True)
        for frame in range(3):
            Image.fromarray(tile).save(folder / f"{scene}_{frame}.jpg", quality=80 + 4 * frame)
    assert (
        fd.train(tmp_path / "bursts", tmp_path / "s", TINY, client=client).metrics["accuracy"] < 0.8
    )
