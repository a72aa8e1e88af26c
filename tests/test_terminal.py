import os
import subprocess
import sys

import pytest

from fgvc_dask.cli.terminal import plain

PRINTS_NAMES = r"""
import logging
from fgvc_dask.cli.options import show
from fgvc_dask.cli.terminal import prepare_terminal

prepare_terminal()
show({}, False, "a\x1b]0;title\x07.png,ceg\u0142a,\udcff")
logging.getLogger("fgvc_dask.storage").warning("Left out %s", "\x1b[2J\x9b1m.png")
"""


def test_only_what_a_terminal_obeys_is_spelt_out():
    assert plain("mésange\t鳥 می\u200cخواهم\n") == "mésange\t鳥 می\u200cخواهم\n"
    assert plain("a\rb\x08\u202egnp") == r"a\rb\x08\u202egnp"


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_redirected_names_are_utf8_with_no_escapes(encoding):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run(
        [sys.executable, "-c", PRINTS_NAMES], capture_output=True, env=environment
    )
    assert done.stdout.decode().strip() == r"a\x1b]0;title\x07.png,cegła,\udcff"
    assert done.stderr.decode().strip() == r"Warning: Left out \x1b[2J\x9b1m.png"
