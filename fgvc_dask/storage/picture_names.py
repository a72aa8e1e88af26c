"""Names for the pictures that are made from images. Each stays inside its folder, and differs."""

import hashlib
import logging
import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from fgvc_dask.storage.places import LONGEST_NAME

HEAT_MAP = re.compile(r"\.heatmap(\.\d+)?\.png$")
_LEAVES_ITS_FOLDER = re.compile(r"^[/\\]|^[A-Za-z]:[/\\]|://|(^|[/\\])\.\.([/\\]|$)")
_SEPARATOR = re.compile(r"[/\\:]" if os.name == "nt" else "/")
log = logging.getLogger(__name__)


def mask_names(names: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Each image's PNG file, from a folder of masks that is laid out like the images.

    Images that differ only in their suffix keep it, so that none is given another's mask.
    """
    if any(_LEAVES_ITS_FOLDER.search(name) for name in names):
        names = _from_common_folder(paths)
    plain = [_fitted(posixpath.splitext(name)[0], ".png") for name in names]
    uses = Counter(map(folded, plain))
    taken = {name for name, count in uses.items() if count == 1}
    for row, stem in enumerate(names):
        if uses[folded(plain[row])] > 1:
            while folded(_fitted(stem, ".png")) in taken:
                stem += "_"
            plain[row] = _fitted(stem, ".png")
            taken.add(folded(plain[row]))
            log.warning("%s shares its stem, so its mask is %s", names[row], plain[row])
    return plain


def heat_map_names(paths: Sequence[str]) -> list[str]:
    """Each image's ``NAME.heatmap.png``, in the folders that tell the images apart."""
    uses = Counter[str]()
    names = []
    for path in _from_common_folder(paths):
        stem = posixpath.splitext(path)[0]
        name = _fitted(stem, ".heatmap.png")
        uses[folded(name)] += 1
        repeat = uses[folded(name)]
        names.append(name if repeat == 1 else _fitted(stem, f".heatmap.{repeat}.png"))
    return names


def stays_inside(name: str) -> bool:
    return not _LEAVES_ITS_FOLDER.search(name)


def folded(name: str) -> str:
    """As a file system that ignores case would see it."""
    return unicodedata.normalize("NFC", name).casefold()


def _from_common_folder(paths: Sequence[str]) -> list[str]:
    paths = [path.split("://")[-1].lstrip("/") for path in paths]
    common = posixpath.commonpath({posixpath.dirname(path) for path in paths})
    return [path[len(common) :].lstrip("/") for path in paths]


def _fitted(stem: str, suffix: str) -> str:
    """A relative path that a file system takes. A name that is too long ends in its digest."""
    parts = [part for part in _SEPARATOR.split(stem) if part not in ("", ".", "..")]
    *folders, name = parts or ["image"]
    return "/".join([*(_shortened(folder, "") for folder in folders), _shortened(name, suffix)])


def _shortened(name: str, suffix: str) -> str:
    encoded = name.encode(errors="backslashreplace")
    room = LONGEST_NAME - len(suffix)
    if len(encoded) <= room:
        return name + suffix
    ending = f"-{hashlib.sha256(encoded).hexdigest()[:12]}"
    return encoded[: room - len(ending)].decode(errors="ignore") + ending + suffix
