import os
import unicodedata

import numpy as np
import pytest
from support import needs_linux

import fgvc_dask as fd
from fgvc_dask.storage import files, pictures
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.checks import check_images, describe_dataset
from fgvc_dask.storage.datasets import read_dataset, read_inputs
from fgvc_dask.storage.groups import read_groups
from fgvc_dask.storage.images import Image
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
    "two lists end to end": CLEAN.replace("NA/b", "\ufeffPath,Label\nNA/b"),
    "other names": CLEAN.replace("path,label", "File name,Class"),
    "an id beside the path": CLEAN.replace("\n", ",7\n").replace("path,label,7", "image,breed,id"),
    "no suffixes": CLEAN.replace(".png", ""),
    "bare names": "id,species\na,007\nb c.png,NA\n鳥,mésange\n",
    "dots": CLEAN.replace("007/", "./007/").replace("NA/", "007/../NA/"),
    "a note of two lines": CLEAN.replace("\n", ',"one,\ntwo, three"\n'),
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
        (CLEAN.replace("label", "kind").encode(), "no label column, only 'path', 'kind'"),
        (b"Survey\nwhere;what\na;b\n", "no path column, only 'where', 'what'"),
        (b"path,class,species\na.png,Aves,tit\n", "Either class or species"),
        (b"path,label,Label\na.png,a,b\n", "two columns named label"),
        (CLEAN.partition("\n")[2].encode(), "no header row"),
        (b"path,label\n", "a header and no rows"),
        (b"\n", "is empty"),
        (b"PK\3\4", "is a workbook"),
        (b'path,label,note\n007/a.png,a,"old\nNA/b c.png,b,\n', "Row 2 .* quote"),
        (b'path,label,note\n007/a,a,"old\nNA/b c,b,5"\n007/a,a,\n', "Row 2 .* quote"),
        (b'path,label\n007/a.png,a\nx.png,"b\n' + b"y.png,b\n" * 20_000, "Row 3 .* quote"),
        (b"path,label\nC:\\photos\\a.jpg,a\n", "exists, such as C:/photos/a.jpg"),
        (b"path,label,is_valid\n007/a.png,a,perhaps\n", "Row 2 .* 'perhaps' for is_valid"),
        (b"path,label,set\n007/a,a,train\nNA/b c,b,test\nx,b,\n", "Row 4 .* no split"),
        (CLEAN.encode("cp1252", "replace"), "save it as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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


def read_list(root, text, read=read_dataset, name="list.csv", **options):
    (root / name).write_text(text, "utf-8")
    return read(root / name, **options)


def test_our_own_csv_is_read_back_as_it_was(tmp_path):
    put(tmp_path, "-1.png")
    [image] = read_list(tmp_path, to_csv(["path", "label"], [["-1.png", "+ve"]]))
    assert (image.name, image.label, image.error) == ("-1.png", "+ve", "")


@pytest.mark.parametrize(
    ("header", "cells", "splits"),
    [
        ("is_valid", ["False", "TRUE", "0"], ["train", "test", "train"]),
        ("is_training_image", ["1", "0", "1"], ["train", "test", "train"]),
        ("is_val,is_test", ["0,0", "1,0", "0,1"], ["train", "validation", "test"]),
        ("Data set", ["Train", "valid", "test"], ["train", "validation", "test"]),
        ("dataset", ["iNat", "iNat", "own"], ["", "", ""]),
    ],
)
def test_columns_that_say_how_to_split(root, header, cells, splits):
    rows = zip(CLEAN.splitlines(), [header, *cells], strict=True)
    assert read_list(root, "\n".join(map(",".join, rows))).split.tolist() == splits


def test_a_column_that_may_be_a_split_is_named_and_groups_are_kept(root, caplog):
    found = read_list(root, "path,label,fold,group\n007/a.png,a,0,nest 1\nNA/b c.png,b,1,\n")
    assert found.group.tolist() == ["nest 1", ""]
    assert "The column fold" in caplog.text


def test_bare_names_are_found_only_where_one_file_fits(tmp_path):
    put(tmp_path, "train/0.jpg", "train/1.jpg", "test/0.jpg", "test/2.jpg")
    found = read_list(tmp_path, "id,breed\n0,a\n1,b\n2,b\n", name="train.csv")
    assert found.path[:2].tolist() == [f"{tmp_path}/train/{n}.jpg" for n in (0, 1)]
    assert found.error.tolist() == ["", "", "no such file (row 4)"]
    found = read_list(tmp_path, "id,breed,split\n0,a,train\n0,b,test\n")
    assert found.path.tolist() == [f"{tmp_path}/{split}/0.jpg" for split in ("train", "test")]
    with pytest.raises(fd.Error, match=r"Row 2 .* may mean .*test/0.jpg or .*train/0.jpg"):
        read_list(tmp_path, "id,breed\n0,a\n")
    put(tmp_path, "train/1.png")
    with pytest.raises(fd.Error, match=r"Row 2 .* may mean .*1.jpg or .*1.png"):
        read_list(tmp_path, "path,label\ntrain/1,a\n")


def test_a_missing_file_is_not_replaced_by_its_namesake(root):
    assert read_list(root, CLEAN + "a.png,NA\n")[-1].error == "no such file (row 5)"


def test_paths_from_the_folder_above_the_list(root):
    found = read_list(root, "path,label\nNA/b c.png,a\n", name="NA/list.csv")
    assert found.path.tolist() == [f"{root}/NA/b c.png"]


def test_dots_in_a_bucket(tmp_path):
    bucket = f"memory://{tmp_path.name}"
    for name in ("lists/a.png", "photos/b.png"):
        files.write(f"{bucket}/{name}", PNG)
    files.write(f"{bucket}/lists/l.csv", b"path,label\n./a.png,a\n../photos/B,b\n")
    found = read_dataset(f"{bucket}/lists/l.csv")
    assert found.path.tolist() == [f"{bucket}/lists/a.png", f"{bucket}/photos/b.png"]
    assert found.usable.all()


def test_boxes_by_their_corners(root):
    text = "filename,width,height,class,xmin,ymin,xmax,ymax\n007/a.png,640,480,a,10,20,40,60\n"
    assert read_list(root, text, boxes=True)[0].box == (10, 20, 30, 40)


def test_groups_from_a_list(root):
    assert read_list(root, CLEAN, read_groups).label.tolist() == ["007", "NA", "mésange"]
    grouped = read_list(root, "image,label,group\n007/a.png,a,cups\n", read_groups)
    assert grouped.label.tolist() == ["cups"]
    assert read_list(root, "path\n007/a.png\n", read_groups, "mugs.csv").label.tolist() == ["mugs"]


def test_a_name_with_a_tilde(root, monkeypatch):
    monkeypatch.chdir(root)
    put(root, "~a.png")
    found = read_inputs(["~a.png", "NA", "~gone.png"])
    assert found.name.tolist() == ["~a.png", "NA/b c.png", "~gone.png"]
    assert found.error.tolist() == ["", "", "no such file"]


LAYOUTS = {
    "longer names": (
        {"seg_train/a": "a train", "seg_train/b": "b train", "seg_test/a": "a test"},
        "",
    ),
    "doubled folders": (
        {"x/TrainSet/TrainSet/a": "a train", "x/TrainSet/TrainSet/b": "b train"}
        | {"x/val2017/images/a": "a test", "x/val2017/images/b": "b test", "x/pred/pred": None},
        "pred is not train, val or test",
    ),
    "unlabelled test images": (
        {"train/a": "a train", "train/b": "b train", "val/a": "a test", "test/unknown": None},
        "test has no folder that is named as a training class",
    ),
    "unlabelled validation images": (
        {"train/a": "a", "train/b": "b", "val/images": None},
        "val has no folder that is named as a training class",
    ),
    "loose test images": ({"train/a": "a", "train/b": "b", "test": None}, "no class's folder"),
    "splits in each class": (
        {"a/train": "a train", "a/test": "a test", "b/train": "b train"},
        "",
    ),
    "a test beside the classes": ({"a": "a train", "b": "b train", "test/a": "a test"}, ""),
    "unlabelled beside the classes": ({"a": "a", "b": "b", "test/new": None}, "not used"),
    "a class named train": ({"bus": "bus", "train": "train", "car/red": "car"}, ""),
    "a train with folders": (
        {"bus": "bus"} | dict.fromkeys(["train", "train/a", "train/b"], "train"),
        "",
    ),
    "only a training split": ({"train/a": "a", "train/b": "b", "new": None}, "new is not train"),
    "kinds of train": ({"freight train": "freight train", "toy train": "toy train"}, ""),
    "nested trains and tests": (
        {f"{name}/images": name for name in ("bullet train", "test tube", "a", "b", "c")},
        "",
    ),
    "a class named valid": ({"valid": "valid", "invalid": "invalid"}, "taken as a class"),
    "splits by other names": (
        {"2025/a": "2025", "2025/b": "2025", "2026/a": "2026", "2026/b": "2026"},
        "both hold folders such as a",
    ),
    "case and spaces": (
        {"train/cat/x": "cat train", "train/cat/y": "cat train", "test/Cat": "cat test"}
        | {"train/dog ": "dog train", "test/dog": "dog test"},
        "'Cat' is taken as 'cat'",
    ),
    "letters": ({"train/A": "A train", "test/A": "A test", "train/a": "a train"}, "kept apart"),
}


@needs_linux
@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_folders_stand_for(tmp_path, caplog, layout):
    folders, warning = LAYOUTS[layout]
    put(tmp_path, *(f"{folder}/1.png" for folder in folders))
    found = {i.name[:-6]: f"{i.label} {i.split}".strip() for i in read_dataset(tmp_path)}
    assert found == {folder: meaning for folder, meaning in folders.items() if meaning}
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png"], "or name a CSV"),
        (["train/a/1.png", "train/b/1.png", "bus/1.png", "car/1.png"], "split or a class"),
        (["train/1.png", "test/1.png"], "named as a split, .* CSV"),
        (["train_images/1.png", "test_images/1.png"], "named as a split"),
        (["train_a/a/1.png", "train_b/a/1.png", "test/a/1.png"], "Either .*train_a or train_b"),
    ],
)
def test_folders_that_give_no_labels(tmp_path, names, message):
    put(tmp_path, *names)
    with pytest.raises(fd.Error, match=message):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("link", "target"), [("NA/up", "."), ("NA/up", ".."), ("NA/other", "007"), ("all", ".")]
)
def test_a_link_gives_no_image_a_second_label(tmp_path, caplog, link, target):
    root = tmp_path / "set"
    put(root, "../outside.png", *(name for name, _ in EXPECTED))
    (root / link).symlink_to(root / target)
    assert listed(root) == EXPECTED
    assert f"{link} is a link" in caplog.text
    assert len(read_groups(root)) == 3


def test_what_is_passed_over_is_named(root, caplog):
    put(root, "NA/b c.NEF", "only raw/a.dng", "NA/deep/s.zarr/zarr.json", "NA/deep/s.zarr/c.0")
    put(root, ".22 LR/a.png", "NA/.a.png", "NA/._a.png", "NA/.ipynb_checkpoints/a.png")
    assert listed(root) == EXPECTED
    assert len(caplog.records) == 4
    assert ".22 LR is hidden" in caplog.text
    assert "Passed over 1 pictures whose names start with a dot" in caplog.text
    assert "Passed over 2 pictures in RAW" in caplog.text
    assert "only raw has no images" in caplog.text
    assert "RAW file" in read_inputs([root / "NA/b c.NEF"])[0].error


def test_our_heat_maps_are_not_images(root):
    put(root, "NA/b c.heatmap.png", "heat/a.heatmap.png")
    assert listed(root) == EXPECTED
    assert len(read_inputs([root])) == len(read_groups(root)) == 3


@needs_linux
def test_a_pipe_is_not_waited_for(root):
    os.mkfifo(root / "NA/pipe.png")
    assert [i.error for i in read_dataset(root) if i.error] == ["the file is empty"]


def sized(*sizes, boxes=None):
    return Catalogue.of(
        Image(f"/{n}", str(n), width=width, height=height, **({"box": boxes[n]} if boxes else {}))
        for n, (width, height) in enumerate(sizes)
    )


def test_specks_are_left_out_unless_they_are_the_data():
    found = check_images(sized((1, 1), (3, 500), (16, 16), (64, 64), (640, 480)))
    assert found.error.tolist() == [
        "it is only 1 × 1 pixels",
        "it is only 3 × 500 pixels",
        *[""] * 3,
    ]
    assert check_images(sized((8, 8), (8, 8))).usable.all()


def test_boxes_that_miss_their_images(caplog):
    def checked(*boxes):
        return check_images(sized(*[(64, 48)] * len(boxes), boxes=boxes)).error.tolist()

    sound = [(-1, 0, 66, 49)] * 9
    assert checked(*sound) == [""] * 9
    assert not caplog.text
    assert checked((70, 0, 9, 9), (60, 0, 20, 20), (50, 0, 20, 20), *sound)[:3] == [
        "its box lies outside the image",
        "its box lies mostly outside the image",
        "",
    ]
    assert "1 boxes are cut off" in caplog.text
    with pytest.raises(fd.Error, match=r"5 of 14 boxes run far past .* which is 64 × 48"):
        checked(*sound, *[(20, 20, 70, 70)] * 5)
    checked(*[(2, 2, 20, 20)] * 10)
    assert "smaller copies" in caplog.text


def test_a_data_set_in_words(tmp_path):
    put(tmp_path, "train/a/1.png", "train/a/2.png", "train/\x1b[2J/1.png", "test/a/1.png")
    (tmp_path / "test/a/empty.png").touch()
    assert describe_dataset(read_dataset(tmp_path)).splitlines() == [
        "Found 4 images: 3 to train on, 1 to test on; 1 left out",
        "Found 2 classes of 1 to 3 images: '\\x1b[2J', 'a'",
    ]
