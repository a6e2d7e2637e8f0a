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
from typing import Any, NamedTuple

import numpy as np

from partwise._errors import PartwiseError
from partwise._export.count import printable
from partwise._export.pictures import picture_of, stored_jpeg
from partwise._export.placing import Placed
from partwise._interrupts import check, uninterrupted
from partwise._io.folders import normalised_name
from partwise._io.results import xywh_of
from partwise._io.seals import FOLDER_SEAL, folder_seal, sealing
from partwise._progress import tracked

Files = Iterator[tuple[str, bytes]]


class Labelled(NamedTuple):
    """An image of a data set."""

    stem: str
    name: str  # from the data set's folder
    contents: bytes
    size: tuple[int, int]
    sheet: Placed


Layout = Callable[[Sequence[str], Iterable[Labelled]], Files]


def write_data_set(layout: Layout, sheets: list[Placed], labels: Iterable[str], path: Path) -> None:
    # To a learner, whatever has no label is background.
    finished = [sheet for sheet in sheets if sheet.finished]
    if not finished:
        cause = "no page's search is finished" if sheets else "the results name no page"
        raise PartwiseError(f"cannot write {path}: {cause}")
    if left_out := len(sheets) - len(finished):
        message = f"{path} leaves out the pages whose search is unfinished: {left_out:,}"
        warnings.warn(message, stacklevel=4)
    files = layout(
        list(labels), map(_labelled, tracked(finished, len(finished), "Pages"), _stems(finished))
    )
    (_write_zip if path.suffix.lower() == ".zip" else _write_folder)(files, path)


def _labelled(sheet: Placed, stem: str) -> Labelled:
    page = sheet.page()
    if (jpeg := stored_jpeg(page)) and jpeg.orientation == 1 and jpeg.image.size == page.size:
        return Labelled(stem, f"images/{stem}.jpg", jpeg.contents, page.size, sheet)
    stated: dict[str, Any] = {"dpi": (page.dpi, page.dpi)} if page.dpi else {}
    picture_of(page).save(encoded := io.BytesIO(), "PNG", **stated)
    return Labelled(stem, f"images/{stem}.png", encoded.getvalue(), page.size, sheet)


def coco_files(labels: Sequence[str], images: Iterable[Labelled]) -> Files:
    ids = {label: number for number, label in enumerate(labels, start=1)}
    categories = [{"id": number, "name": printable(label)} for label, number in ids.items()]
    listed: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (_, name, contents, size, sheet) in enumerate(images, start=1):
        yield name, contents
        listed.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        boxes = (sheet.boxes.clip(0, 1) * size).reshape(-1, 4).tolist()
        outlines = (sheet.corners * size).round(2).reshape(-1, 8).tolist()
        for match, box, outline in zip(sheet.matches, boxes, outlines, strict=True):
            xywh = xywh_of(box)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": ids[match.detection.label],
                    "bbox": xywh,
                    "area": round(xywh[2] * xywh[3], 2),
                    "segmentation": [outline] if match.detection.angle % 90 else [],
                    "iscrowd": 0,
                }
            )
    data = {"info": {}, "categories": categories, "images": listed, "annotations": annotations}
    yield "_annotations.coco.json", json.dumps(data).encode() + b"\n"


def yolo_files(labels: Sequence[str], images: Iterable[Labelled]) -> Files:
    ids = {label: number for number, label in enumerate(labels)}
    for stem, name, contents, _, sheet in images:
        yield name, contents
        low, high = sheet.boxes.clip(0, 1).swapaxes(0, 1)
        rows = np.hstack([(low + high) / 2, high - low]).tolist()
        lines = (
            f"{ids[match.detection.label]} {' '.join(f'{each:.8f}' for each in row)}\n"
            for match, row in zip(sheet.matches, rows, strict=True)
        )
        yield f"labels/{stem}.txt", "".join(lines).encode()
    # Ultralytics refuses a data set without a `val`.
    settings = {"train": "images", "val": "images", "nc": len(labels)}
    settings["names"] = list(map(printable, labels))
    import yaml

    yield "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode()


def _stems(sheets: Sequence[Placed]) -> Iterator[str]:
    """Names that every file system takes, and tells apart."""
    taken = set()
    for number, sheet in enumerate(sheets, start=1):
        stem = re.sub(r"[^\w-]+", "_", printable(sheet.document.path.stem))[:60]
        if len(sheet.document) > 1:
            stem += f"-{sheet.number}"
        while normalised_name(stem) in taken:
            stem += f"_{number}"
        taken.add(normalised_name(stem))
        yield stem


def _write_zip(files: Files, path: Path) -> None:
    with sealing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, contents in files:
            entry = zipfile.ZipInfo(name)  # with no date, so that two exports are the same
            entry.external_attr = 0o644 << 16
            packing = zipfile.ZIP_STORED if name.startswith("images/") else zipfile.ZIP_DEFLATED
            archive.writestr(entry, contents, packing)


def _write_folder(files: Files, path: Path) -> None:
    """The folder takes the place of an earlier one only once it is whole."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    earlier = draft.with_suffix(".earlier")

    def swap() -> None:
        if target.exists():
            target.rename(earlier)
        draft.rename(target)
        shutil.rmtree(earlier, ignore_errors=True)

    try:
        for name, contents in files:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(contents)
        (draft / FOLDER_SEAL).write_bytes(folder_seal(draft))
        check()  # what an interrupted run wrote may be wrong
        uninterrupted(swap)
    except OSError as error:
        raise PartwiseError(f"cannot write {path}: {error.strerror}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
