"""What ties a record to its image: a digest of the file, and one of the page's pixels.

Either is proof enough. The file's is quick to check, and outlasts a new version of a decoder. The
pixels' outlasts a lossless copy, or a change to another page.
"""

import hashlib
import os
import re
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path

import numpy as np

from partwise._io.origins import version_of
from partwise._model.examples import Grey

# Hexadecimal digits of each digest.
DIGITS = 12
# It starts with a letter, so that no spreadsheet takes it for a number.
PATTERN = re.compile(f"f(?P<file>[0-9a-f]{{{DIGITS}}})?(-p(?P<pixels>[0-9a-f]{{{DIGITS}}}))?")


def fingerprint(of_file: str, grey: Grey | None = None) -> str:
    """From a `file_digest`, and the pixels if they are at hand."""
    return f"f{of_file}" + ("" if grey is None else f"-p{pixel_digest(grey)}")


def pixel_digest(grey: Grey) -> str:
    digest = hashlib.sha256(repr(grey.shape).encode())
    digest.update(np.ascontiguousarray(grey).data)
    return digest.hexdigest()[:DIGITS]


def file_digest(path: Path) -> str:
    """Empty if it cannot be read. The pages of a file share one reading of it."""
    if not os.path.isfile(path):
        return ""
    try:
        return _digest(path, version_of(path))
    except OSError:
        return ""


@lru_cache(maxsize=64)
def _digest(path: Path, version: Hashable) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]
