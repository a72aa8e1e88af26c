import unicodedata

import numpy as np
import pytest

import fgvc_dask as fd
from fgvc_dask.storage import pictures
from fgvc_dask.storage.datasets import read_dataset
from fgvc_dask.storage.spreadsheets import to_csv

PNG = pictures.encode(np.zeros((4, 4), np.uint8), "PNG")
CLEAN = "path,label\n007/a.png,007\nNA/b c.png,NA\nmésange/鳥.png,mésange\n"
EXPECTED = [("007/a.png", "007"), ("NA/b c.png", "NA"), ("mésange/鳥.png", "mésange")]


def put(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(PNG)


@pytest.fixture
def root(tmp_path):
    put(tmp_path, *(name for name, _ in EXPECTED))
    return tmp_path


def listed(root, dataset=""):
    images = read_dataset(root / dataset)
    assert not any(image.error for image in images)
    return sorted((image.path.removeprefix(f"{root}/"), image.label) for image in images)


SAVED = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "headers in capitals": CLEAN.replace("path,label", " Path , LABEL "),
    "blank rows": CLEAN.replace("\n", "\n,\n\n"),
    "title row": "Survey of 2026, by site,\n\n" + CLEAN,
    "backslashes": CLEAN.replace("/", "\\"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "other columns": CLEAN.replace("\n", ',"a, note",\n'),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "another letter case": CLEAN.replace("a.png", "A.PNG"),
    "a repeated row": CLEAN + "007/a.png,007\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_list_as_spreadsheets_save_it(root, form):
    (root / "list.csv").write_bytes(SAVED[form].encode())
    assert listed(root, "list.csv") == EXPECTED


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ((CLEAN + "007/a.png,NA\n").encode(), "Rows 2 and 5 .* two labels"),
        ((CLEAN + "x.png,\n").encode(), "Row 5 .* has no label"),
        ((CLEAN + "x.png,Tit, blue\n").encode(), "Row 5 .* more cells than the header"),
        (CLEAN.replace("label", "species").encode(), "no header row"),
        (CLEAN.encode("cp1252", "replace"), "save it as UTF-8"),
    ],
    ids=range(5),
)
def test_a_mistake_in_a_list_is_named(root, saved, message):
    (root / "list.csv").write_bytes(saved)
    with pytest.raises(fd.Error, match=message):
        read_dataset(root / "list.csv")


def test_boxes_with_decimal_commas_and_with_doubtful_thousands(root):
    header = "path;label;x;y;width;height\n"
    (root / "list.csv").write_text(f"{header}007/a.png;Blue\xa0tit;1,5;2;1200;4", "utf-8")
    [image] = read_dataset(root / "list.csv", boxes=True)
    assert (image.label, image.box) == ("Blue tit", (1.5, 2, 1200, 4))
    for width in ("1,200", "1.200"):
        (root / "list.csv").write_text(f"{header}007/a.png;a;1;2;{width};4")
        with pytest.raises(fd.Error, match=r"Row 2 .* thousands or a fraction"):
            read_dataset(root / "list.csv", boxes=True)


def test_a_missing_file_is_reported_by_row(root):
    (root / "list.csv").write_text(CLEAN + "gone.png,NA\n", "utf-8")
    assert read_dataset(root / "list.csv")[-1].error == "no such file (row 5)"


def test_hidden_and_system_files_are_neither_images_nor_classes(root):
    put(root, ".git/a.png", "__MACOSX/NA/a.png", "NA/._a.png", "NA/Thumbs.db", "NA/@eaDir/a.png")
    (root / "NA/notes.txt").write_text("not an image")
    assert listed(root) == EXPECTED


def test_images_are_found_under_any_suffix(root):
    put(root, "NA/upper.JPG", "NA/none", "NA/wrong.dat")
    assert len(listed(root)) == 6


def test_links_are_followed_but_not_in_circles(root):
    (root / "linked").symlink_to(root / "NA")
    (root / "NA/loop").symlink_to(root / "NA")
    assert ("linked/b c.png", "linked") in listed(root)
    assert len(listed(root)) == 4
    (root / "007/broken.png").symlink_to(root / "gone.png")
    assert [i.error for i in read_dataset(root) if i.error] == ["it is a link to nothing"]


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["train", "test"], ["train", "test"]),
        (["Train", "val"], ["train", "test"]),
        (["train", "val", "test"], ["train", "validation", "test"]),
    ],
)
def test_split_folders(tmp_path, folders, splits):
    put(tmp_path, *(f"{folder}/a/1.png" for folder in folders))
    found = {image.name.split("/")[0]: image.split for image in read_dataset(tmp_path)}
    assert found == dict(zip(folders, splits, strict=True))


def test_cubs_layout(tmp_path):
    put(tmp_path, "images/001.A/x.jpg", "images/002.B/y.jpg")
    tables = {
        "images": "1 001.A/x.jpg\n9 002.B/y.jpg\n",
        "classes": "1 001.A\n2 002.B\n",
        "image_class_labels": "9 2\n1 1\n",
        "train_test_split": "1 1\n9 0\n",
        "bounding_boxes": "1 0.0 1.0 2.0 3.0\n9 1.0 1.0 2.0 2.0\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.txt").write_text(text)
    found = [(i.label, i.split, i.box) for i in read_dataset(tmp_path, boxes=True)]
    assert found == [("001.A", "train", (0, 1, 2, 3)), ("002.B", "test", (1, 1, 2, 2))]


def test_text_stays_text_in_a_spreadsheet():
    written = to_csv(["a", "b"], [["=1+1", -0.5], ["@x", "a,b"]], "\n")
    assert written == "a,b\n'=1+1,-0.5\n'@x,\"a,b\"\n"
