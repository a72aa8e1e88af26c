"""What a data set's folders stand for: classes, splits, or nothing."""

import functools
import itertools
import logging
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fgvc_dask.errors import Error
from fgvc_dask.storage.classes import class_key, class_name
from fgvc_dask.storage.files import Entry, walk
from fgvc_dask.storage.folders import images_in, is_image, subfolders

SPLITS = {
    "train": "train", "training": "train", "test": "test", "testing": "test", "holdout": "test",
    "eval": "test", "evaluation": "test", "val": "validation", "valid": "validation",
    "validate": "validation", "validation": "validation", "dev": "validation",
}  # fmt: skip
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PADDING = re.compile(r"(data|dataset|images|imgs|set)$")
_WRAPPERS = ("data", "dataset", "images", "imgs")
log = logging.getLogger(__name__)


class ClassFolder(NamedTuple):
    location: str
    label: str
    split: str = ""


def class_folders(root: Entry) -> list[ClassFolder]:
    """The folders whose images, at any depth, have one label and one split."""
    return _Layout().read(root)


def split_named(name: str) -> str:
    """The split that a name such as ``val``, ``seg_train`` or ``TestSet`` speaks of, if one."""
    words = (_PADDING.sub("", word.lower()) for word in _WORD.findall(name))
    splits = {SPLITS[word] for word in words if word in SPLITS}
    return splits.pop() if len(splits) == 1 else ""


class _Layout:
    def __init__(self) -> None:
        self._inside: Callable[[Entry], list[Entry]]
        self._inside = functools.cache(lambda folder: subfolders(folder.location))

    def read(self, root: Entry) -> list[ClassFolder]:
        root = self._unwrapped(root)
        folders = self._inside(root)
        if self._are_splits(folders):
            _warn_of_loose(root)
            return self._splits_of_classes(folders)
        _refuse_splits_without_classes(folders)
        if folders:
            _warn_of_loose(root)
        if folders and all(map(self._holds_only_splits, folders)):
            return [
                ClassFolder(part.location, class_name(folder.name), _exact_split(part))
                for folder in folders
                for part in self._inside(folder)
            ]
        return self._classes(folders)

    def _unwrapped(self, folder: Entry) -> Entry:
        """Past the lone folder that unpacking an archive leaves, as in ``train/train``."""
        while len(inside := self._inside(folder)) == 1 and not _has_loose(folder):
            within = self._inside(inside[0])
            is_wrapper = inside[0].name.lower() in (folder.name.lower(), *_WRAPPERS)
            holds_splits = len(within) > 1 and self._are_splits(within)
            if not ((is_wrapper and len(within) > 1) or holds_splits):
                break
            folder = inside[0]
        return folder

    def _are_splits(self, folders: list[Entry]) -> bool:
        """Whether folders with splits' names hold classes, and are not classes such as trains."""
        named = [folder for folder in folders if split_named(folder.name)]
        nested = [folder for folder in named if self._inside(folder)]
        kinds = {split_named(folder.name) for folder in nested}
        exact = set(map(_exact_split, nested)) - {""}
        if len(named) == len(folders):
            return bool(exact) or len(kinds) == len(named) > 0 or len(kinds) > 1
        if "train" in kinds and len(kinds) > 1:
            return len(exact) > 1 or 2 * len(named) >= len(folders)
        training = (folder for folder in nested if _exact_split(folder) == "train")
        return any(self._is_lone_split(folder, folders) for folder in training)

    def _is_lone_split(self, training: Entry, folders: list[Entry]) -> bool:
        """Whether a ``train`` with no labelled ``test`` or ``val`` beside it is a split."""
        if len(self._inside(self._unwrapped(training))) < 2 or _has_loose(training):
            return False
        others = [one for one in folders if not split_named(one.name)]
        with_images = (one for one in others if any(map(is_image, walk(one.location))))
        if len(list(itertools.islice(with_images, 2))) < 2:
            return True
        raise Error(
            f"{training.location} may be the training split or a class: if a split, name it as "
            "the data set, and if a class, rename it or move an image directly into it."
        )

    def _splits_of_classes(self, folders: list[Entry]) -> list[ClassFolder]:
        chosen = _one_kind_each([folder for folder in folders if split_named(folder.name)])
        for folder in folders:
            if folder not in chosen:
                log.warning("%s is not train, val or test, so it is not used", folder.location)
        found = {folder: self._classes_of_split(folder) for folder in chosen}
        every = itertools.chain.from_iterable(found.values())
        trained = {class_key(one.label) for one in every if one.split == "train"}
        return [one for folder in chosen for one in _if_labelled(folder, found[folder], trained)]

    def _classes_of_split(self, folder: Entry) -> list[ClassFolder]:
        parent, split = self._unwrapped(folder), split_named(folder.name)
        _warn_of_loose(parent)
        return [ClassFolder(c.location, class_name(c.name), split) for c in self._inside(parent)]

    def _holds_only_splits(self, folder: Entry) -> bool:
        inside = self._inside(folder)
        return bool(inside) and all(map(_exact_split, inside)) and not _has_loose(folder)

    def _classes(self, folders: list[Entry]) -> list[ClassFolder]:
        """Class folders, and perhaps beside them a ``test`` or ``val`` with folders of its own."""
        named = [folder for folder in folders if _exact_split(folder) in ("validation", "test")]
        held_out = [folder for folder in named if self._inside(folder) and not _has_loose(folder)]
        classes = [folder for folder in folders if folder not in held_out]
        for folder in named:
            if folder not in held_out:
                log.warning("%s is taken as a class: move it if it is a split", folder.location)
        self._warn_if_alike(classes)

        trained = {class_key(folder.name) for folder in classes}
        scored = [
            one
            for folder in held_out
            for one in _if_labelled(folder, self._classes_of_split(folder), trained)
        ]
        split = "train" if scored else ""
        return [ClassFolder(c.location, class_name(c.name), split) for c in classes] + scored

    def _warn_if_alike(self, classes: list[Entry]) -> None:
        contents = [{one.name for one in self._inside(folder)} for folder in classes[:2]]
        if len(contents) == 2 and len(shared := contents[0] & contents[1]) > 1:
            log.warning(
                "%s and %s are taken as classes, though both hold folders such as %s: if those "
                "are the classes, rename the first two train and test",
                classes[0].name,
                classes[1].name,
                min(shared),
            )


def _exact_split(folder: Entry) -> str:
    return SPLITS.get(folder.name.strip().lower(), "")


def _one_kind_each(named: list[Entry]) -> list[Entry]:
    """``train`` is preferred to ``train_old``, but ``train_images`` not to ``train_masks``."""
    chosen = []
    for split in dict.fromkeys(SPLITS.values()):
        rivals = [folder for folder in named if split_named(folder.name) == split]
        exact = [folder for folder in rivals if _exact_split(folder)]
        if len(rivals) > 1 and not exact:
            raise Error(
                f"Either {rivals[0].location} or {rivals[1].name} may be the {split} split: "
                f"rename that one {split}."
            )
        chosen += exact or rivals
    return sorted(chosen)


def _refuse_splits_without_classes(folders: list[Entry]) -> None:
    kinds = {split_named(folder.name) for folder in folders}
    exact = set(map(_exact_split, folders))
    if not all(kinds):
        kinds = exact - {""} if len(folders) <= 4 else set()
    if "train" in kinds and (len(kinds) > 1 or (len(folders) == 1 and all(exact))):
        training = next(folder for folder in folders if split_named(folder.name) == "train")
        raise Error(
            f"{training.location} is named as a split, but has no class folders: put each class "
            "in a folder of its own there, or give the labels in a CSV with path and label."
        )


def _if_labelled(
    split: Entry, classes: list[ClassFolder], trained: set[str]
) -> Iterator[ClassFolder]:
    """A split's classes, unless none is known, as where one folder keeps unlabelled images."""
    if not trained or any(class_key(one.label) in trained for one in classes):
        yield from classes
    elif classes:
        log.warning(
            "%s has no folder that is named as a training class (it has %s), so it is not used",
            split.location,
            classes[0].label,
        )


def _has_loose(folder: Entry) -> bool:
    return any(images_in(folder.location))


def _warn_of_loose(folder: Entry) -> None:
    if loose := sum(1 for _ in images_in(folder.location)):
        where = folder.location
        log.warning("%d images in %s are in no class's folder, so they are not used", loose, where)
