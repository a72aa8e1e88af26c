"""What a user names as a data set, or as images to label, as a list of files."""

import dataclasses
import logging
import os
from collections.abc import Iterable

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, label_lists
from fgvc_dask.storage.files import Entry, Location
from fgvc_dask.storage.images import NO_BOX, Image, find_images, is_image
from fgvc_dask.storage.label_lists import SPLITS, class_name
from fgvc_dask.storage.spreadsheets import read_text
from fgvc_dask.storage.staging import METADATA

_CUB_TABLES = ("images", "classes", "image_class_labels", "train_test_split", "bounding_boxes")
_LIST_SUFFIXES = (".csv", ".tsv", ".txt")
log = logging.getLogger(__name__)


def read_dataset(dataset: Location, boxes: bool = False) -> list[Image]:
    """Labelled images. Each one's split is train, validation or test, or all have none."""
    root = existing(dataset)
    if not root.is_folder:
        images = label_lists.read_labelled(root.location, boxes)
    elif all(files.entry(f"{root.location}/{table}.txt") for table in _CUB_TABLES[:4]):
        images = _cub(root.location, boxes)
    elif boxes:
        raise Error(f"{root.location} has no boxes: list them in a CSV, as x, y, width and height.")
    else:
        images = _folders(root.location)
    if not images:
        raise Error(f"{root.location} has no labelled images: put each class in its own folder.")

    splits = {image.split for image in images}
    if "validation" in splits and "test" not in splits:
        return [_resplit(image, {"validation": "test"}) for image in images]
    if splits == {"train"}:
        return [_resplit(image, {"train": ""}) for image in images]
    return images


def read_inputs(inputs: Iterable[Location], boxes: bool = False) -> list[Image]:
    """Unlabelled images, from files, folders and CSV lists, named as the user would name them."""
    images = []
    for given in inputs:
        name = os.fspath(given)
        found = files.entry(files.absolute(given))
        if found is None:
            images.append(Image(files.absolute(given), name, error="no such file"))
        elif found.is_folder:
            images += [
                Image.listed(file, name.rstrip("/") + file.location.removeprefix(found.location))
                for file in find_images(found.location)
            ]
        elif found.name.lower().endswith(_LIST_SUFFIXES):
            images += label_lists.read_unlabelled(found.location, boxes)
        else:
            images.append(Image.listed(found, name))
    if not images:
        raise Error("No images were found: name image files, folders of them or a CSV of paths.")
    if not any(image.stamp for image in images):
        raise Error(f"{images[0].path} does not exist: check the path.")
    return images


def existing(location: Location) -> Entry:
    found = files.entry(files.absolute(location))
    if found is None:
        raise Error(f"{files.absolute(location)} does not exist: check the path.")
    return found


def _folders(root: str) -> list[Image]:
    folders = subfolders(files.entries(root))
    splits = {folder: SPLITS.get(folder.name.lower()) for folder in folders}
    if "train" not in splits.values():
        return _classes(root, root, "")
    images = []
    for folder, split in splits.items():
        if split:
            images += _classes(root, folder.location, split)
        else:
            log.warning("%s is not train, val or test, so it is not used", folder.location)
    return images


def _classes(root: str, parent: str, split: str) -> list[Image]:
    entries = files.entries(parent)
    if loose := sum(map(is_image, entries)):
        log.warning("%d images in %s are in no class's folder, so they are not used", loose, parent)
    return [
        Image.listed(file, file.location[len(root) + 1 :], label=label, split=split)
        for folder in subfolders(entries)
        for label in [class_name(folder.name)]
        for file in find_images(folder.location)
    ]


def subfolders(entries: Iterable[Entry]) -> list[Entry]:
    """Leaving out stores, which users keep beside their classes or groups."""
    return [e for e in entries if e.is_folder and not files.entry(f"{e.location}/{METADATA}")]


def _cub(root: str, boxes: bool) -> list[Image]:
    def table(name: str) -> dict[str, str]:
        lines = read_text(f"{root}/{name}.txt").splitlines()
        return dict(line.strip().split(maxsplit=1) for line in lines if line.strip())

    find, images = label_lists.file_finder(), []
    try:
        paths, classes, labels, training = map(table, _CUB_TABLES[:4])
        bounds = table("bounding_boxes") if boxes else {}
        for number, path in paths.items():
            name, file = f"images/{path}", find(f"{root}/images/{path}")
            missing = Image(f"{root}/{name}", name, error="no such file")
            images.append(
                dataclasses.replace(
                    Image.listed(file, name) if file else missing,
                    label=classes[labels[number]],
                    split="train" if training[number] == "1" else "test",
                    box=tuple(map(float, bounds[number].split())) if boxes else NO_BOX,
                )
            )
    except (KeyError, ValueError) as error:
        raise Error(f"CUB's tables in {root} disagree (at {error}): unpack them again.") from None
    return images


def _resplit(image: Image, renamed: dict[str, str]) -> Image:
    return dataclasses.replace(image, split=renamed.get(image.split, image.split))
