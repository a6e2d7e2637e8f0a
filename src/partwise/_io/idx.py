"""Folders of IDX files, the format of MNIST and its kin: images and labels, for two splits."""

import gzip
import io
import math
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io.folders import is_hidden
from partwise._io.splits import Split

_NAME = re.compile(r"(train|test|t10k)[-_.](images|labels)[-_.]idx\d([-_.]ubyte)?(\.gz)?$", re.I)
_GZIP, _UNSIGNED_BYTES = b"\x1f\x8b", 0x08


def idx_files(folder: Path) -> list[Path]:
    """The IDX files in a folder, by name; none if it is not a folder of those."""
    named = (path for path in folder.iterdir() if _NAME.search(path.name))
    return sorted(path for path in named if not (path.is_dir() or is_hidden(path.name)))


def read_split(folder: Path, split: Split) -> tuple[Path, NDArray[np.uint8], NDArray[np.uint8]]:
    """The path of a split's image file, its (count, height, width) images, and their labels."""
    file, label_file = _find(folder, split, "images"), _find(folder, split, "labels")
    images, labels = read_images(file), _read(label_file, "labels", 1)
    if len(images) != len(labels):
        raise PartwiseError(
            f"{file} has {len(images):,} images, but {label_file} has {len(labels):,} labels"
        )
    return file, images, labels


def image_file(path: Path) -> Path | None:
    """`path` if it names an IDX file, or the test images if it is a folder of those."""
    if path.is_dir():
        return _find(path, "test", "images") if idx_files(path) else None
    return path if has_idx_name(path) else None


def has_idx_name(path: Path) -> bool:
    return bool(re.search(r"[-_.]idx\d?([-_.]ubyte)?(\.gz)?$", path.name, re.I))


def read_images(path: Path) -> NDArray[np.uint8]:
    return _read(path, "images", 3)


def _find(folder: Path, split: Split, content: str) -> Path:
    found: dict[str, Path] = {}
    for path in idx_files(folder):
        name = _NAME.search(path.name.lower())
        if name and name[2] == content and (name[1] == "train") == (split == "train"):
            # A file that was unpacked beside its archive is the same file.
            found.setdefault(name.string[: name.start()], path)
    if not found:
        usual = f"{'train' if split == 'train' else 't10k'}-{content}-idx"
        usual += "3-ubyte" if content == "images" else "1-ubyte"
        raise PartwiseError(f"the folder {folder} has no {split} {content}, such as {usual}")
    first, *others = found.values()
    if others:
        raise PartwiseError(
            f"the folder {folder} has both {first.name} and {others[0].name}; "
            "give each data set a folder of its own"
        )
    return first


def _read(path: Path, content: str, dimensions: int) -> NDArray[np.uint8]:
    with _unpacked(path) as file:
        shape = _shape(file.read(4 + 4 * dimensions), path, content, dimensions)
        _limits.PIXELS.check(promised := math.prod(shape), path)
        data = file.read(promised + 1)
    if len(data) != promised:
        short = len(data) < promised
        raise PartwiseError(
            f"{path} is {'truncated' if short else 'too long'}: its header promises {promised:,} "
            f"bytes of {content}, and it has {f'{len(data):,}' if short else 'more'}"
        )
    if not promised:
        raise PartwiseError(f"{path} has no {content}")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _shape(data: bytes, path: Path, content: str, dimensions: int) -> tuple[int, ...]:
    if len(data) >= 4 and data[:2] != b"\0\0":
        raise PartwiseError(f"{path} is not an IDX file")
    if len(data) >= 4 and (data[2], data[3]) != (_UNSIGNED_BYTES, dimensions):
        raise PartwiseError(
            f"{path} does not hold {content}: its IDX header gives type {data[2]:#04x} and rank "
            f"{data[3]}, not {_UNSIGNED_BYTES:#04x} (unsigned bytes) and rank {dimensions}"
        )
    if len(data) < 4 + 4 * dimensions:
        raise PartwiseError(f"{path} is truncated: its {len(data)} bytes are less than a header")
    return struct.unpack_from(f">{dimensions}I", data, 4)


@contextmanager
def _unpacked(path: Path) -> Iterator[io.BufferedIOBase]:
    # Gzip is told by content, since a browser may unpack a download and keep its .gz name.
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    except EOFError:
        raise PartwiseError(f"{path} is truncated: its gzip stream ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise PartwiseError(f"{path} is damaged: {error}") from error
    except OSError as error:
        raise PartwiseError(f"cannot read {path}: {error.strerror}") from error
