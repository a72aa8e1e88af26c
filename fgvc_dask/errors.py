"""Failures that the user can put right."""


class Error(Exception):
    """A failure whose message is one plain sentence: the cause, then the remedy."""


class UnreadableImage(Error):
    """One image cannot be used. The message is the reason that is recorded for it."""


class DamagedStore(Error):
    """A store's files are not those that its records describe."""
