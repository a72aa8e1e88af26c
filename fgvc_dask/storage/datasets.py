"""What a user names as a data set, or as images to label, as a catalogue of files."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator

import numpy as np

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, label_lists
from fgvc_dask.storage.catalogue import Catalogue
from fgvc_dask.storage.classes import merge_spellings
from fgvc_dask.storage.files import Entry, Location
from fgvc_dask.storage.finder import Finder
from fgvc_dask.storage.folders import Survey, is_image
from fgvc_dask.storage.images import NO_BOX, Image, printable
from fgvc_dask.storage.layouts import ClassFolder, class_folders
from fgvc_dask.storage.spreadsheets import read_text

_CUB_TABLES = ("images", "classes", "image_class_labels", "train_test_split")
log = logging.getLogger(__name__)


def read_dataset(dataset: Location, boxes: bool = False) -> Catalogue:
    """Labelled images. Each one's split is train, validation or test, or all have none."""
    root = existing(dataset)
    if root.is_folder:
        catalogue = _read_folder(root, boxes)
    elif is_image(root):
        raise Error(f"{root.location} is one image: name class folders, or a CSV of labels.")
    else:
        catalogue = label_lists.read_labelled(root.location, boxes)
    catalogue.label = merge_spellings(catalogue.label)
    _settle_splits(catalogue.split)
    return catalogue


def read_inputs(inputs: Iterable[Location], boxes: bool = False) -> Catalogue:
    """Unlabelled images, from files, folders and CSV lists, named as the user would name them."""
    named = ((os.fspath(given), files.entry(files.absolute(given))) for given in inputs)
    parts = []
    for are_folders, run in itertools.groupby(named, lambda one: bool(one[1] and one[1].is_folder)):
        if are_folders:
            parts += [_all_below(name) for name, _ in run]
        else:
            parts.append(Catalogue.of(image for one in run for image in _of_file(*one, boxes)))
    catalogue = parts[0] if len(parts) == 1 else Catalogue.joined(part.columns for part in parts)
    if not catalogue:
        raise Error("No images were found: name image files, folders of them or a CSV of paths.")
    if not (catalogue.stamp != "").any():
        raise Error(f"{catalogue.path[0]} does not exist: check the path.")
    return catalogue


def existing(location: Location) -> Entry:
    found = files.entry(files.absolute(location))
    if found is None:
        raise Error(f"{files.absolute(location)} does not exist: check the path.")
    return found


def _all_below(name: str) -> Catalogue:
    survey = Survey(files.absolute(name), shown_as=name.rstrip("/") + "/")
    return survey.catalogue(survey.below(survey.root))


def _of_file(name: str, file: Entry | None, boxes: bool) -> Iterable[Image]:
    if file is None:
        return [Image(printable(files.absolute(name)), printable(name), error="no such file")]
    if file.name.lower().endswith(label_lists.SUFFIXES):
        return label_lists.read_unlabelled(file.location, boxes)
    return [Image.listed(file, name)]


def _read_folder(root: Entry, boxes: bool) -> Catalogue:
    if all(files.entry(f"{root.location}/{table}.txt") for table in _CUB_TABLES):
        catalogue = Catalogue.of(_cub(root.location, boxes))
    elif boxes:
        raise Error(f"{root.location} has no boxes: list them in a CSV, as x, y, width and height.")
    else:
        classes = class_folders(root)
        survey = Survey(root.location, parts=(folder.location for folder in classes))
        catalogue = survey.catalogue(image for one in classes for image in _of_class(survey, one))
    if not catalogue:
        raise Error(
            f"{root.location} has no labelled images: put each class in its own folder, or name "
            "a CSV that gives each image's path and label."
        )
    return catalogue


def _of_class(survey: Survey, folder: ClassFolder) -> Iterator[Image]:
    image = None
    for image in survey.below(folder.location, label=folder.label, split=folder.split):
        yield image
    if image is None:
        log.warning("%s has no images, so it is not used", folder.location)


def _cub(root: str, boxes: bool) -> Iterator[Image]:
    def table(name: str) -> dict[str, str]:
        lines = read_text(f"{root}/{name}.txt").splitlines()
        return dict(line.strip().split(maxsplit=1) for line in lines if line.strip())

    finder = Finder(root)
    try:
        paths, classes, labels, training = map(table, _CUB_TABLES)
        bounds = table("bounding_boxes") if boxes else {}
        for number, path in paths.items():
            name, label = f"images/{path}", classes[labels[number]]
            split = "train" if training[number] == "1" else "test"
            x, y, width, height = map(float, bounds[number].split()) if boxes else NO_BOX
            box = (x, y, width, height)
            if len(found := finder.find(name)) == 1:
                yield Image.listed(found[0], name, label=label, split=split, box=box)
            else:
                yield Image(f"{root}/{name}", name, label, split, box, error="no such file")
    except (KeyError, ValueError) as error:
        raise Error(f"CUB's tables in {root} disagree (at {error}): unpack them again.") from None


def _settle_splits(splits: np.ndarray) -> None:
    """Validation images are the test where there is no other, and training alone is no split."""
    if (splits == "train").all():
        splits[:] = ""
    elif not (splits == "test").any():
        splits[splits == "validation"] = "test"
