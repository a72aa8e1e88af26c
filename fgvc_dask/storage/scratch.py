"""Pictures that the first pass over the images leaves for later ones, in a temporary folder.

Nothing depends on them. A worker that does not see the folder, or finds no room, does without.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

_SHARE_OF_DISK = 0.1  # of its free space, that may be taken


@dataclass(frozen=True)
class Scratch:
    folder: Path
    least_free: int  #: bytes on its disk, below which nothing more is kept

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(folder, int((1 - _SHARE_OF_DISK) * shutil.disk_usage(folder).free))

    def has_room(self) -> bool:
        return self.folder.is_dir() and shutil.disk_usage(self.folder).free > self.least_free

    def keep(self, name: str, array: np.ndarray) -> None:
        unfinished = self.folder / f"{os.urandom(8).hex()}.npy"
        with suppress(OSError):
            np.save(unfinished, array)
            unfinished.replace(self.folder / name)

    def kept(self, name: str) -> np.ndarray | None:
        with suppress(OSError):
            return np.load(self.folder / name)
        return None
