"""Detections marked right or wrong: from a results file, however it was edited, or from Python."""

import hashlib
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partwise._errors import PartwiseError
from partwise._io.examples import name_of
from partwise._io.images import read_image
from partwise._io.locating import Located, located_pages
from partwise._io.matches import read_results
from partwise._io.respelling import respeller
from partwise._model.marks import Mark, MarkedImage
from partwise._options import checked_dpi
from partwise._results import Detection


def marked_images(
    marks: Any, folder: Any, dpi: float | None, labels: Sequence[str] = ()
) -> list[MarkedImage]:
    """The marks that `Model.correct` was given, grouped by image. `labels` are the model's."""
    if isinstance(marks, str | os.PathLike):
        if folder is not None and not (
            isinstance(folder, str | os.PathLike) and os.path.isdir(folder)
        ):
            raise PartwiseError(f"cannot look for the images in {folder}: it is not a folder")
        return _from_file(Path(marks), folder, checked_dpi(dpi), labels)
    if folder is not None or dpi is not None:
        raise PartwiseError("images and dpi are for marks in a results file")
    if not isinstance(marks, Iterable):
        raise PartwiseError(f"marks are a results file or a list, not {marks!r}")
    return _from_python(list(marks))


def _from_python(marks: list[Any]) -> list[MarkedImage]:
    if not marks:
        raise PartwiseError("there are no marks to learn from")
    images: dict[Hashable, MarkedImage] = {}
    for number, each in enumerate(marks, start=1):
        kinds = object, Detection, bool | np.bool_
        if not (
            isinstance(each, tuple | list) and len(each) == 3 and all(map(isinstance, each, kinds))
        ):
            raise PartwiseError(f"mark {number} is not (image, detection, True or False)")
        image, found, right = each
        key = _identity(image)
        name = name_of(image, f"the image of mark {number}")
        marked = images.setdefault(key, MarkedImage(name, partial(read_image, image, name), []))
        marked.marks.append(_mark(f"mark {number}", found, bool(right)))
    return list(images.values())


def _identity(image: Any) -> Hashable:
    """A key that is equal for copies of an array, so that their marks go to one image."""
    if isinstance(image, np.ndarray):
        return image.shape, image.dtype, hashlib.sha256(image.tobytes()).digest()
    return os.fspath(image) if isinstance(image, str | os.PathLike) else id(image)


def _from_file(
    path: Path, folder: Any, dpi: float | None, labels: Sequence[str]
) -> list[MarkedImage]:
    if not (matches := read_results(path, marked_only=True)):
        raise PartwiseError(
            f"{path} has no marks: set a field or column 'correct' to true or false in some records"
        )
    pages = located_pages(matches, path, folder and Path(folder), dpi)
    images: dict[Located, MarkedImage] = {}
    respelled = respeller(labels)
    for each in matches:
        page = pages[each.origin]
        found = replace(each.detection, label=respelled(each.detection.label))
        image = images.setdefault(page, MarkedImage(page.name, page.read, [], page.path))
        image.marks.append(_mark(each.place, found, bool(each.correct)))
    return list(images.values())


def _mark(name: str, found: Detection, right: bool) -> Mark:
    return Mark(name, found.label, right, _upright_box(found.corners), found.angle, found.mirrored)


def _upright_box(corners: ArrayLike) -> tuple[float, ...]:
    """The xyxy of a rotated box, turned upright about its centre."""
    points = np.reshape(corners, (4, 2))
    half = np.hypot(*(points[[1, 3]] - points[0]).T) / 2
    return tuple(np.concatenate([points.mean(axis=0) - half, points.mean(axis=0) + half]).tolist())
