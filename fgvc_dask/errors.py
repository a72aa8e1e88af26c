"""Failures that the user can put right."""

TOO_LITTLE_MEMORY = "there was too little memory to decode it"
RAW_FILE = "it is a camera's RAW file, so export it as JPEG or TIFF"


class Error(Exception):
    """A failure whose message is one plain sentence: the cause, then the remedy."""


class UnreadableImage(Error):
    """One image cannot be used. The message is the reason that is recorded for it."""


class OutOfMemory(UnreadableImage):
    """The image may be sound, so a later run tries it again."""

    def __init__(self, reason: str = TOO_LITTLE_MEMORY) -> None:
        super().__init__(reason)


class DamagedStore(Error):
    """A store's files are not those that its records describe."""
