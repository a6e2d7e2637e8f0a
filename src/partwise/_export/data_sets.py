"""The matches as COCO or YOLO labels, with the images that they are on, in a folder or a ZIP."""

import io
import json
import os
import re
import shutil
import uuid
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml

from partwise._errors import PartwiseError
from partwise._export.count import Count, Match, Sheet, printable
from partwise._export.pictures import picture_of
from partwise._io.files import replacing
from partwise._io.folders import normalised_name

Files = Iterator[tuple[str, bytes]]
Layout = Callable[[Sequence[str], Iterable["Labelled"]], Files]


class Labelled:
    """An image of a data set. `stem` is its name, which no other has."""

    def __init__(self, sheet: Sheet, stem: str) -> None:
        page = sheet.page()
        self.stem, self.size, self.matches = stem, page.size, sheet.kept()
        self.name, encoded = f"images/{stem}.png", io.BytesIO()
        stated = {"dpi": (page.dpi, page.dpi)} if page.dpi else {}
        picture_of(page).save(encoded, "PNG", **stated)
        self.contents = encoded.getvalue()


def write_data_set(layout: Layout, count: Count, path: Path) -> None:
    # To a learner, whatever has no label is background.
    sheets = [sheet for sheet in count.sheets if sheet.finished]
    if not sheets:
        raise PartwiseError(f"cannot write {path}: no page's search is finished")
    if left_out := len(count.sheets) - len(sheets):
        message = f"{path} leaves out the pages whose search is unfinished: {left_out:,}"
        warnings.warn(message, stacklevel=4)
    labels = list(map(printable, count.labels))
    files = layout(labels, map(Labelled, sheets, _stems(sheets)))
    (_write_zip if path.suffix.lower() == ".zip" else _write_folder)(files, path)


def coco_files(labels: Sequence[str], images: Iterable[Labelled]) -> Files:
    ids = {label: number for number, label in enumerate(labels, start=1)}
    listed, annotations = [], []  # type: list[dict[str, object]], list[dict[str, object]]
    for number, image in enumerate(images, start=1):
        yield image.name, image.contents
        width, height = image.size
        listed.append({"id": number, "file_name": image.name, "width": width, "height": height})
        for match in image.matches:
            own = {"id": len(annotations) + 1, "image_id": number}
            annotations.append(own | {"category_id": ids[printable(match.label)]} | _shape(match))
    categories = [{"id": number, "name": label} for label, number in ids.items()]
    data = {"info": {}, "licenses": [], "categories": categories}
    data |= {"images": listed, "annotations": annotations}
    yield "_annotations.coco.json", json.dumps(data).encode() + b"\n"


def _shape(match: Match) -> dict[str, object]:
    left, top, right, bottom = match.xyxy
    width, height = round(right - left, 2), round(bottom - top, 2)
    outlines = [list(match.outline)] if match.angle % 90 else []
    box = {"bbox": [left, top, width, height], "area": round(width * height, 2)}
    return box | {"segmentation": outlines, "iscrowd": 0}


def yolo_files(labels: Sequence[str], images: Iterable[Labelled]) -> Files:
    ids = {label: number for number, label in enumerate(labels)}
    for image in images:
        yield image.name, image.contents
        boxes = np.reshape([match.xyxy for match in image.matches], (-1, 2, 2)) / image.size
        low, high = boxes.clip(0, 1).swapaxes(0, 1)
        rows = np.hstack([(low + high) / 2, high - low]).tolist()
        lines = (
            f"{ids[printable(match.label)]} {' '.join(f'{each:.8f}' for each in row)}\n"
            for match, row in zip(image.matches, rows, strict=True)
        )
        yield f"labels/{image.stem}.txt", "".join(lines).encode()
    # Ultralytics refuses a data set without a `val`.
    settings = {"train": "images", "val": "images", "nc": len(labels), "names": list(labels)}
    yield "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode()


def _stems(sheets: Sequence[Sheet]) -> Iterator[str]:
    """Names that every file system takes, and tells apart."""
    taken = set()
    for number, sheet in enumerate(sheets, start=1):
        stem = re.sub(r"[^\w-]+", "_", printable(sheet.page().path.stem))[:60]
        if len(sheet.document()) > 1:
            stem += f"-{sheet.number}"
        while normalised_name(stem) in taken:
            stem += f"_{number}"
        taken.add(normalised_name(stem))
        yield stem


def _write_zip(files: Files, path: Path) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, contents in files:
            entry = zipfile.ZipInfo(name)  # with no date, so that two exports are the same
            entry.external_attr = 0o644 << 16
            packing = zipfile.ZIP_STORED if name.startswith("images/") else zipfile.ZIP_DEFLATED
            archive.writestr(entry, contents, packing)


def check_new_folder(path: Path) -> None:
    if os.path.lexists(path) and not (os.path.isdir(path) and not any(path.iterdir())):
        raise PartwiseError(f"cannot write {path}: it exists, and a data set needs a new folder")


def _write_folder(files: Files, path: Path) -> None:
    """The folder appears only once it is whole."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        for name, contents in files:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(contents)
        if path.exists():
            path.rmdir()
        draft.rename(path)
    except OSError as error:
        raise PartwiseError(f"cannot write {path}: {error.strerror}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
