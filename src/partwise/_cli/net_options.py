"""What the commands of `partwise net` share. PyTorch is imported only once one of them runs."""

import atexit
import gc
import importlib
from pathlib import Path
from typing import Annotated

from typer import Argument

from partwise._errors import PartwiseError
from partwise._options import checked_count
from partwise._threads import MAX_DEFAULT_THREADS

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        readable=False,
        help="A folder of CIFAR binary files, of IDX files, or of class folders, which may lie "
        "in train/ and test/.",
    ),
]


def need(package: str) -> None:
    # PyTorch loads Triton where it finds it, and that lists as leaks whatever the exit leaves.
    atexit.unregister(gc.freeze)
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise PartwiseError(
            f"'partwise net' needs the 'nn' extra ({error}): pip install 'partwise[nn]'"
        ) from None


def use_threads(count: int | None) -> None:
    import torch

    default = min(torch.get_num_threads(), MAX_DEFAULT_THREADS)
    torch.set_num_threads(default if count is None else checked_count("--threads", count, 1))
