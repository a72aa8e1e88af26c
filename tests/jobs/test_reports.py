import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import TINY, needs_program

import fgvc_dask as fd

MARKUP = "<img src=x onerror=alert(1)> & {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


def shown_on_a_phone(browser, store):
    """The page, checked to fit the screen, to ask for no other file and to draw every picture."""
    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{fd.report(store)}")
    decode = "Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode())))"
    assert len(page.evaluate(decode)) > 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    return page


@needs_program("chromium")
def test_a_classifiers_report(browser, surfaces, tmp_path, client):
    (surfaces / "test/brick/00.png").rename(surfaces / f"test/gravel/{MARKUP}.png")
    for split in ("train", "test"):
        (surfaces / split / "brick").rename(surfaces / split / MARKUP)
    (surfaces / "test/moon/empty.png").touch()
    result = fd.train(surfaces, tmp_path / "s.zarr", TINY, client=client)
    page = shown_on_a_phone(browser, tmp_path / "s.zarr")
    text = page.inner_text("body")
    assert f"{result.metrics['accuracy']:.1%}" in page.inner_text(".figures")
    assert f"gravel taken for {MARKUP}" in text
    assert f"test/gravel/{MARKUP}.png" in text
    assert "the file is empty" in page.inner_text("#left-out")
    assert page.locator("#classes tr").count() == 1 + 6
    assert page.locator("svg").count() == 2


@needs_program("chromium")
def test_a_cosegmentations_report(browser, scenes, tmp_path, client):
    recipe = {"base": "paper", "group": {"reject_below": 0.5}, "superpixels": {"count": 60}}
    fd.coseg(scenes.rename(tmp_path / MARKUP), tmp_path / "s.zarr", recipe, client=client)
    page = shown_on_a_phone(browser, tmp_path / "s.zarr")
    assert MARKUP in page.inner_text("body")
    assert "stray.png" in page.inner_text(".flagged")
    assert "matches are selected" in page.inner_text(".wide")
    assert page.locator("img").count() == 13 + 1


def test_a_report_does_without_images_that_are_gone(scenes, tmp_path, client):
    fd.coseg(scenes, tmp_path / "s.zarr", client=client)
    shutil.rmtree(scenes)
    fd.report(tmp_path / "s.zarr")
    assert (tmp_path / "s.report.html").read_text().count("Cannot be drawn here") == 13
