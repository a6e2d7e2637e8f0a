"""Folders of CIFAR binary files: each record is its labels and three planes of 32 x 32 bytes."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._io.files import read_bytes, read_lines
from partwise._io.splits import Split

_SIDE = 32
_PIXEL_BYTES = 3 * _SIDE**2
# CIFAR-100 names its files by the split alone, and puts a coarse label before the fine one.
_NAME = re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin", re.I)
_UNPACKED = ("cifar-10-batches-bin", "cifar-100-binary")
_NAME_FILES = ("batches.meta.txt", "fine_label_names.txt")


def cifar_files(folder: Path) -> list[Path]:
    """The CIFAR files in a folder, or in the one that the official archive unpacks inside it."""
    for place in (folder, *(folder / name for name in _UNPACKED)):
        named = (path for path in place.glob("*") if _NAME.fullmatch(path.name))
        if files := [path for path in named if not path.is_dir()]:
            return sorted(files, key=lambda path: (len(path.name), path.name))
    return []


def read_split(folder: Path, split: Split) -> tuple[Path, NDArray[np.uint8], NDArray[np.uint8]]:
    """The folder of a split's files, its RGB images as (count, 32, 32, 3), and their labels."""
    tests = split == "test"
    files = [each for each in cifar_files(folder) if each.name.lower().startswith("test") == tests]
    if not files:
        usual = "test_batch.bin" if tests else "data_batch_1.bin"
        raise PartwiseError(f"the folder {folder} has no {split} images, such as {usual}")
    records = np.concatenate([_read(file) for file in files])
    images = records[:, 1:].reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)
    return files[0].parent, np.ascontiguousarray(images), records[:, 0].copy()


def label_names(folder: Path) -> list[str]:
    """The name of each of the 256 labels: from the list beside the files, or else its number."""
    names = [str(number) for number in range(256)]
    for place in {file.parent for file in cifar_files(folder)}:
        for file in filter(Path.is_file, (place / name for name in _NAME_FILES)):
            listed = [line for _, line in read_lines(file)]
            names[: len(listed)] = listed
    return names


def _read(path: Path) -> NDArray[np.uint8]:
    """(count, 1 + pixels), with the finest label first."""
    data, labels = read_bytes(path), 1 if "batch" in path.name.lower() else 2
    size = labels + _PIXEL_BYTES
    if not data or len(data) % size:
        raise PartwiseError(
            f"{path} is truncated, or not a CIFAR binary file: its {len(data):,} bytes are not "
            f"one or more records of {size:,}"
        )
    return np.frombuffer(data, np.uint8).reshape(-1, size)[:, labels - 1 :]
