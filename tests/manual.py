"""The examples of a page of the manual, run as they are written."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Lines that set up the project itself, which `benchmarks/installs.py` and CI cover.
SETTING_UP = ("pip", "make")


def follow(page, command=None):
    """Runs the `sh` and `python` blocks in order, and gives the names that they leave.

    `command` gets the arguments of each call of `partwise`, and the variables set for it.
    """
    text, names = (ROOT / page).read_text("utf-8"), {}
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for words in (shlex.split(line, comments=True) for line in code.splitlines()):
            # The studio runs until it is stopped, and has tests of its own.
            if words and words[0] not in SETTING_UP and words[:2] != ["partwise", "studio"]:
                start = words.index("partwise")
                command(words[start + 1 :], dict(each.split("=") for each in words[:start]))
    return names
