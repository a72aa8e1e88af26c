"""An output that is one file. A hidden note beside it holds the digest of what was written."""

import hashlib
import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fgvc_dask.errors import Error
from fgvc_dask.storage import files, places
from fgvc_dask.storage.files import Location
from fgvc_dask.storage.spreadsheets import to_csv


@dataclass(frozen=True)
class OutputFile:
    location: str
    kind: str  #: such as ``predictions``: one kind never replaces another
    overwrite: bool
    signature: bytes = b""  #: tells a file of this kind that has no note

    def check(self) -> list[str]:
        """Refuse to replace a file of the user's. Returns the note's line for one of ours."""
        if self.overwrite or not places.is_taken(self.location):
            return []
        content = files.read(self.location)
        noted = _noted(self.location)
        if self._line(content) in noted:
            return [self._line(content)]
        if self.signature and self.signature in content and not noted:
            return [self._line(content)]
        raise not_ours(self.location, changed=any(line.startswith(self.kind) for line in noted))

    def write(self, content: bytes) -> None:
        """Note it first, so that a run that is killed leaves a file that is known, old or new."""
        earlier = self.check()  # again: the work may have taken hours
        note = "\n".join({*earlier, self._line(content)})
        files.write(_note_of(self.location), note.encode())
        files.write(self.location, content)

    def write_csv(self, columns: Sequence[str], rows: Iterable[Sequence]) -> None:
        """Text beyond ASCII gets a byte order mark, or Excel garbles it."""
        text = to_csv(columns, rows)
        self.write(text.encode("ascii" if text.isascii() else "utf-8-sig"))

    def _line(self, content: bytes) -> str:
        return f"{self.kind} {hashlib.sha256(content).hexdigest()}"


def disown(location: Location) -> None:
    """Give a file to the user for good, as when they train on a list of our predictions."""
    with suppress(Error, OSError):  # where the note cannot be deleted, nor can the file be replaced
        note = _note_of(places.real(files.absolute(location)))
        if places.is_file(note):
            files.remove(note)


def not_ours(location: str, changed: bool) -> Error:
    cause = "was changed after it was written" if changed else "is not this command's own output"
    return Error(f"{location} {cause}: choose another path, or pass --overwrite to replace it.")


def _note_of(location: str) -> str:
    folder, name = posixpath.split(location)
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:12]
    return posixpath.join(folder, f".fgvc-dask-{digest}")


def _noted(location: str) -> list[str]:
    try:
        return files.read(_note_of(location)).decode(errors="replace").splitlines()
    except FileNotFoundError:
        return []
