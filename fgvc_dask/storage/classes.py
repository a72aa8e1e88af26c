"""The names of classes, as people type and paste them."""

import logging
import unicodedata
from collections import Counter, defaultdict

import numpy as np

from fgvc_dask.storage.images import printable
from fgvc_dask.storage.zarr_files import TEXT

_LEAST_LETTERS = 3  # in shorter names, such as the letters A and a, case is what tells them apart
log = logging.getLogger(__name__)


def class_name(text: str) -> str:
    """One spelling for a name, however its accents and spaces were typed or pasted."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", printable(text))
        text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH SPACE}", "")
    return text.strip() or text


def class_key(name: str) -> str:
    """What the spellings of one class share."""
    spaced = " ".join(class_name(name).split())
    return spaced.casefold() if sum(map(str.isalpha, name)) >= _LEAST_LETTERS else spaced


def merge_spellings(labels: np.ndarray) -> np.ndarray:
    """The labels, with names that differ only by case or spaces spelt in their commonest way."""
    counts = Counter(iter(labels))
    spellings = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spellings[class_key(name)].append(name)
    usual = {name: names[0] for names in spellings.values() for name in names[1:]}
    for name, merged in usual.items():
        log.warning("The class %r is taken as %r: rename it if it is another", name, merged)
    for twins in _case_twins(list(spellings)):
        log.warning("The classes %r and %r are kept apart: rename one if they are the same", *twins)
    if not usual:
        return labels
    return np.fromiter((usual.get(name, name) for name in labels), TEXT, len(labels))


def _case_twins(names: list[str]) -> list[tuple[str, str]]:
    """The first pair, if any, that differs only by case."""
    seen: dict[str, str] = {}
    pairs = ((seen.setdefault(name.casefold(), name), name) for name in names)
    return [pair for pair in pairs if pair[0] != pair[1]][:1]
