"""Where a file's bytes are, and whether they are still those that were read before."""

import io
import time
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO

# A file, or its contents.
Origin = Path | bytes

# File times advance in ticks. A file younger than this, in seconds, may change again unseen.
SETTLING_TIME = 0.02
# The same, on a file system that counts in whole seconds.
COARSE_SETTLING_TIME = 2


def opened(origin: Origin) -> BinaryIO:
    return io.BytesIO(origin) if isinstance(origin, bytes) else origin.open("rb")


def version_of(origin: Origin) -> Hashable:
    """A key for what is remembered of a file. It changes when the file does."""
    if isinstance(origin, bytes):
        return origin
    status = origin.stat()
    changed = max(status.st_mtime, status.st_ctime)
    if abs(time.time() - changed) < (SETTLING_TIME if changed % 1 else COARSE_SETTLING_TIME):
        return object()
    identity = origin.absolute(), status.st_dev, status.st_ino
    return *identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns
