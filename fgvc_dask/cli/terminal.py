"""Users' text stays text in a terminal, whatever it holds and whatever the terminal can show."""

import io
import logging
import re
import sys

# Control characters but for tab and new line, and the two that reverse the order of letters.
_COMMANDS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


def plain(text: str) -> str:
    """The text with all that a terminal would obey spelt out, as ``\\x1b``."""
    return _COMMANDS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def prepare_terminal() -> None:
    """Have warnings shown as plain text, and let any name be printed.

    Redirected output is UTF-8, as our CSV files are. A terminal keeps its own encoding.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter())
    logging.getLogger("fgvc_dask").addHandler(handler)
    logging.getLogger("distributed.client").disabled = True  # its failures are put as sentences


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        return prefix + plain(record.getMessage())
