import collections
import tempfile
from pathlib import Path

import dask
import pytest
from PIL import Image
from support import PLAIN, assert_same_results

import fgvc_dask as fd
from fgvc_dask.storage.pictures import PictureFile
from fgvc_dask.storage.scratch import Scratch


@pytest.fixture(scope="module")
def photographs(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    for name, suffix in (("brick", "jpg"), ("fur", "bmp")):
        (folder / name).mkdir()
        for path in sorted((data / "surfaces/train" / name).iterdir())[:4]:
            Image.open(path).resize((1200, 900)).save(folder / name / f"{path.stem}.{suffix}")
    return folder


@pytest.fixture
def decodings(monkeypatch):
    counts, decode = collections.Counter(), PictureFile._decode

    def counting(file, reduction):
        counts[file._data] += 1
        return decode(file, reduction)

    monkeypatch.setattr(PictureFile, "_decode", counting)
    return counts


def test_every_command_decodes_each_once(photographs, threads, decodings, tmp_path):
    model, masks, where = tmp_path / "model", tmp_path / "masks", {"client": threads}
    recipe = PLAIN | {"descriptors": {"sift": {"kind": "sift", "step": 8}}}
    for command in (
        lambda: fd.train(photographs, model, recipe, **where),
        lambda: fd.predict(model, photographs),
        lambda: fd.encode(model, photographs, tmp_path / "vectors", **where),
        lambda: fd.coseg(photographs, masks, **where),
        lambda: fd.segment(masks, photographs, group="fur"),
    ):
        decodings.clear()
        command()
        assert list(decodings.values()) == [1] * 8


def test_without_room_to_keep_pictures_the_result_is_the_same(
    photographs, threads, decodings, tmp_path, monkeypatch
):
    fd.train(photographs, tmp_path / "kept", PLAIN, client=threads)
    decodings.clear()
    monkeypatch.setattr(Scratch, "at", lambda folder: Scratch(folder, least_free=2**62))
    fd.train(photographs, tmp_path / "no room", PLAIN, client=threads)
    assert min(decodings.values()) > 1
    with dask.config.set({"temporary-directory": str(photographs / "fur/00.bmp")}):
        fd.train(photographs, tmp_path / "no folder", PLAIN, client=threads)
    for store in ("no room", "no folder"):
        assert_same_results(tmp_path / "kept", tmp_path / store)


def test_kept_pictures_are_private_and_go_with_the_run(photographs, threads, tmp_path, monkeypatch):
    modes, keep = set(), Scratch.keep

    def watching(scratch, *picture):
        modes.add(scratch.folder.stat().st_mode)
        keep(scratch, *picture)

    monkeypatch.setattr(Scratch, "keep", watching)
    private = Path(tempfile.mkdtemp(dir=tmp_path))
    with dask.config.set({"temporary-directory": str(private)}):
        fd.train(photographs, tmp_path / "s", PLAIN, client=threads)
    assert modes == {private.stat().st_mode}
    assert not list(private.rglob("fgvc-dask-*"))
