"""Labelled images of one size, in memory, from CIFAR files, IDX files or class folders."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from partwise._errors import PartwiseError
from partwise._io import cifar, idx
from partwise._io.datasets import class_folders, crop_splits, files_at
from partwise._io.images import read_image
from partwise._io.splits import Split, is_held_out
from partwise._progress import tracked

Shape = tuple[int, int, int]  # channels, height, width
_Pixels = NDArray[np.uint8]  # (height, width), or (height, width, 3)

# The least side that survives two 3 x 3 poolings with room to spare.
_MIN_SIDE = 8
# A data set's size and colour are judged from this many of its images, spread through it.
_SURVEYED = 64
_COLOUR_MODES = ("RGB", "RGBA", "RGBX", "P", "PA", "CMYK", "YCbCr")


@dataclass(frozen=True)
class Examples:
    """uint8 (count, channels, height, width) images, and the index in `labels` of each one's."""

    images: Tensor
    targets: Tensor
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.images)

    def part(self, chosen: Tensor) -> Self:
        return type(self)(self.images[chosen], self.targets[chosen], self.labels)

    def split(self, share: float) -> tuple[Self, Self]:
        """(training, held out), where the last `share` of each class is held out.

        Neighbouring images often show one object, which a random split would put on both sides.
        """
        held = torch.zeros(len(self), dtype=torch.bool)
        for target in range(len(self.labels)):
            members = (self.targets == target).nonzero()[:, 0]
            count = min(round(share * len(members)), len(members) - 1)
            held[members[len(members) - count :]] = True
        return self.part(~held), self.part(held)

    def first(self, count: int) -> Self:
        """The first `count` examples of each class."""
        rows = [(self.targets == target).nonzero()[:count, 0] for target in range(len(self.labels))]
        return self.part(torch.cat(rows).sort().values)

    def among(self, labels: tuple[str, ...]) -> Self:
        """The examples whose label is in `labels`, with their targets renumbered to index it."""
        index = {label: number for number, label in enumerate(labels)}
        targets = torch.tensor([index.get(label, -1) for label in self.labels])[self.targets]
        return type(self)(self.images, targets, labels).part(targets >= 0)

    def digest(self) -> str:
        digest = hashlib.sha256(ascii((self.labels, tuple(self.images.shape))).encode())
        for values in (self.images.permute(0, 2, 3, 1), self.targets):
            digest.update(values.contiguous().numpy().data)
        return digest.hexdigest()


def read_training_examples(data: Path, side: int, colour: bool) -> Examples:
    """The training split at its median size, shrunk to at most `side`; grey unless `colour`."""
    sources, names, labels = _list(data, "train")
    if len(labels) < 2:
        raise PartwiseError(f"{data} has only the class {names[0]!r}; a network needs two or more")
    step = -(-len(sources) // _SURVEYED)
    surveyed = [_pixels(source, colour) for source in sources[::step]]
    size = np.median([each.shape[:2] for each in surveyed], axis=0)
    height, width = (max(round(n * min(1, side / size.max())), _MIN_SIDE) for n in size)
    coloured = colour and any(each.ndim == 3 and np.ptp(each, axis=2).any() for each in surveyed)
    return _loaded(sources, names, labels, (3 if coloured else 1, height, width))


def read_examples(data: Path, split: Split, shape: Shape) -> Examples:
    """A split, with each image stretched to `shape`."""
    return _loaded(*_list(data, split), shape)


def _list(data: Path, split: Split) -> tuple[Sequence[Path | _Pixels], list[str], list[str]]:
    """The images, the label of each, and the distinct labels in the order of the classes."""
    if not data.is_dir():
        cause = "it is not a folder" if data.exists() else "there is no such folder"
        raise PartwiseError(
            f"cannot read {data}: {cause}; give a folder of class folders, IDX or CIFAR files"
        )
    if cifar.cifar_files(data):
        (_, images, numbers), names = cifar.read_split(data, split), cifar.label_names(data)
        return list(images), [names[n] for n in numbers], [names[n] for n in np.unique(numbers)]
    if idx.idx_files(data):
        _, images, numbers = idx.read_split(data, split)
        return list(images), list(map(str, numbers)), list(map(str, np.unique(numbers)))
    if any(is_held_out(name) != (split == "test") for name in crop_splits(data, split)):
        raise PartwiseError(f"the folder {data} has no {split} folder; give the one to use")
    classes = class_folders(data, split)
    files = [
        (file, label)
        for label, folders in classes.items()
        for folder in folders
        for file in files_at(folder, crops=True)
    ]
    return [file for file, _ in files], [name for _, name in files], list(classes)


def _loaded(
    sources: Sequence[Path | _Pixels], names: list[str], labels: list[str], shape: Shape
) -> Examples:
    channels, height, width = shape
    images = np.empty((len(sources), height, width, channels), np.uint8)
    for image, source in zip(images, tracked(sources, len(sources), "Reading"), strict=True):
        pixels = _pixels(source, channels == 3)
        if pixels.ndim == 3 and channels == 1:
            pixels = read_image(pixels).grey
        if pixels.shape[:2] != (height, width):
            resized = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)
            pixels = np.asarray(resized)
        image[...] = pixels.reshape(height, width, -1)
    index = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    targets = torch.tensor([index[name] for name in names])
    return Examples(torch.from_numpy(images).permute(0, 3, 1, 2), targets, tuple(index))


def _pixels(source: Path | _Pixels, colour: bool) -> _Pixels:
    if not isinstance(source, Path):
        return source
    # Read in grey even for colour, since this raises `PartwiseError` for a file that is unreadable.
    grey = read_image(source).grey
    if not colour:
        return grey
    with source.open("rb") as file, Image.open(file) as opened:
        if opened.mode not in _COLOUR_MODES:
            return grey
        upright = ImageOps.exif_transpose(opened).convert("RGBA")
    laid = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    return np.asarray(laid.convert("RGB"))
