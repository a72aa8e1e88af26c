"""The manual's examples run as they stand, beside what the demo makes."""

import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from support import ROOT, released_file, run, run_json

from fgvc_dask.recipes import classification, cosegmentation

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def blocks(page, language):
    return code((ROOT / page).read_text("utf-8"), language)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    results = run_json("demo", cwd=folder)
    assert results["classification"]["accuracy"] > 0.9
    assert results["cosegmentation"]["J"] > 0.9
    loop = results["loop"]
    assert (loop["worst"]["path"], loop["worst"]["suggestion"]) == (loop["planted"], "brick")
    assert loop["stranger"]["probability"] < 0.2 < 0.8 < loop["known"]["probability"]
    return folder


def test_the_demo_leaves_other_folders_alone(folder):
    done = run("demo", folder)
    assert done.returncode == 1
    assert "already holds something else" in done.stderr


def test_commands(folder, client):
    lines = "".join(blocks("docs/data.md", "bash")).splitlines()
    assert len(lines) > 5
    for line in lines:
        words = shlex.split(line)[1:]
        computes = words[0] in ("train", "update", "encode", "coseg")
        cluster = ["--scheduler", client.scheduler.address] * computes
        done = run(*words, *cluster, cwd=folder)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", ["docs/python.md", "docs/store.md"])
def test_python(folder, page):
    (folder / "script.py").write_text("".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("page", "language"), [("data.md", "bash"), ("python.md", "python"), ("store.md", "python")]
)
def test_the_released_manuals_examples_are_among_those_that_run(page, language):
    manual = released_file("show", f"{{}}:docs/{page}").decode()
    released = code(manual.replace("(C=100)", "(alpha=0.01)"), language)  # scikit-learn's renaming
    lines = iter("".join(blocks(f"docs/{page}", language)).splitlines())
    assert [line for line in "".join(released).splitlines() if line not in lines] == []


def test_recipes():
    classifier, segmenter = map(tomllib.loads, blocks("docs/recipes.md", "toml"))
    assert classification.load(classifier).channels[0].encoder == "words"
    assert cosegmentation.load(segmenter).network.size == 336


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
