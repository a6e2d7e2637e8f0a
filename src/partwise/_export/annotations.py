"""The drawings as one PDF, with an editable annotation on each match."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pypdf import PageObject
from pypdf.generic import TextStringObject

from partwise._errors import PartwiseError
from partwise._export.binding import bound, pdf_errors
from partwise._export.count import printable
from partwise._export.pdf_update import Update, pdf_object, pdf_stream
from partwise._export.placing import Placed
from partwise._io.matches import Match
from partwise._io.pdf_drawing import OUR_ANNOTATIONS
from partwise._io.pdf_layers import listed
from partwise._io.seals import sealing

# An outline's width, as a share of its box's shorter side,
LINE_SHARE = 1 / 14
# and at most this share of the page's longer side. Wider shows from afar, and hides more ink.
MAX_LINE_SHARE = 1 / 800
# Of the tint inside an outline.
OPACITY = 0.18
# What viewers take for a page that states no size, in points.
LETTER = (0.0, 0.0, 612.0, 792.0)
_PRINT = 4  # a flag of annotations


def write_annotated(sheets: list[Placed], colors: dict[str, str], path: Path) -> None:
    if not sheets:
        raise PartwiseError(f"cannot write {path}: the results name no page")
    reader, indices = bound(sheets)
    names = {label: _name_of(label) for label in colors}
    replaced = set(names.values())
    with sealing(path) as file, pdf_errors(sheets[0].document.path):
        update = Update(reader, file)
        for sheet, index in zip(sheets, indices, strict=True):
            with pdf_errors(sheet.page().name):
                page = reader.pages[index]
                earlier = listed(page, "/Annots")
                kept = _without(earlier, replaced)
                added = _annotations(update, page, sheet, colors, names)
                if added or len(kept) < len(earlier):
                    reference: Any = page.indirect_reference
                    changed = dict(reference.get_object().items()) | {"/Annots": kept + added}
                    update.replace(reference, pdf_object(changed))
        update.finish()


def _name_of(label: str) -> str:
    """What a class's annotations are named, before their numbers. A user may edit a subject."""
    return OUR_ANNOTATIONS + hashlib.sha256(printable(label).encode()).hexdigest()[:12]


def _without(annotations: list[Any], names: set[str]) -> list[Any]:
    """All but those that an earlier export made for these classes, and their pop-up windows."""

    def is_replaced(annotation: Any) -> bool:
        if not isinstance(entries := annotation.get_object(), dict):
            return False
        if entries.get("/Subtype") == "/Popup" and "/Parent" in entries:
            entries = entries["/Parent"]
        named = isinstance(entries, dict) and "/NM" in entries
        return named and str(entries["/NM"]).partition(".")[0] in names

    return [each for each in annotations if not is_replaced(each)]


def _annotations(
    update: Update, page: PageObject, sheet: Placed, colors: dict[str, str], names: dict[str, str]
) -> list[Any]:
    if not (matches := sheet.matches):
        return []
    box = _visible_box(page)
    turns = int(page.rotation / 90) % 4
    outlines = _in_user_space(sheet.corners, box, turns)
    sides = np.linalg.norm(outlines[:, [1, 3]] - outlines[:, :1], axis=2).min(axis=1)
    widths = np.minimum(sides * LINE_SHARE, max(box[2:] - box[:2]) * MAX_LINE_SHARE)
    references = []
    for number, (match, outline, width) in enumerate(zip(matches, outlines, widths, strict=True)):
        color = [round(each / 255, 4) for each in bytes.fromhex(colors[match.detection.label][1:])]
        entries = _annotation(update, match, outline.round(3), round(float(width), 3), color)
        name = f"{names[match.detection.label]}.{page.indirect_reference.idnum}.{number + 1}"  # type: ignore[union-attr]
        entries |= {"/NM": TextStringObject(name), "/P": page.indirect_reference}
        references.append(update.add(pdf_object(entries)))
    return references


def _visible_box(page: PageObject) -> NDArray[np.float64]:
    """The part of the page that viewers show, as left, bottom, right, top before its rotation."""

    def stated(key: str) -> NDArray[np.float64] | None:
        if len(numbers := listed(page, key)) != 4:
            return None
        corners = np.sort(np.reshape([float(each.get_object()) for each in numbers], (2, 2)), 0)
        return corners.ravel() if (corners[1] > corners[0]).all() else None

    media, crop = stated("/MediaBox"), stated("/CropBox")
    media = np.array(LETTER) if media is None else media
    return media if crop is None else crop.clip(np.tile(media[:2], 2), np.tile(media[2:], 2))


def _in_user_space(
    shares: NDArray[np.float64], box: NDArray[np.float64], turns: int
) -> NDArray[np.float64]:
    """From shares of the shown page's width and height, for a page that is shown turned clockwise.

    Shares leave out the resolution and /UserUnit.
    """
    across, up = shares[..., 0], 1 - shares[..., 1]
    for _ in range(turns):
        across, up = 1 - up, across
    return box[:2] + np.stack([across, up], axis=-1) * (box[2:] - box[:2])


def _annotation(
    update: Update, match: Match, outline: NDArray[np.float64], width: float, color: list[float]
) -> dict[str, Any]:
    is_square = match.detection.angle % 90 == 0
    # A rectangle has its border inside its /Rect. A polygon's corners need more room.
    margin = width / 2 if is_square else width
    rect = np.hstack([outline.min(axis=0) - margin, outline.max(axis=0) + margin]).round(3).tolist()
    rgb = " ".join(map(str, color))
    first, *others = (f"{x:.3f} {y:.3f}" for x, y in outline.tolist())
    drawing = f"/Tint gs {rgb} RG {rgb} rg {width:.3f} w {first} m {' l '.join(others)} l b"
    resources = {"/ExtGState": {"/Tint": {"/ca": OPACITY, "/CA": 1}}}
    form = {"/Type": "/XObject", "/Subtype": "/Form", "/BBox": rect, "/Resources": resources}
    entries = {
        "/Type": "/Annot",
        "/Subtype": "/Square" if is_square else "/Polygon",
        "/Rect": rect,
        "/C": color,
        "/BS": {"/W": width},
        "/F": _PRINT,
        "/T": TextStringObject("partwise"),
        "/Subj": TextStringObject(printable(match.detection.label)),
        "/Contents": TextStringObject(printable(match.tag)),
        "/AP": {"/N": update.add(pdf_stream(form, drawing.encode()))},
    }
    return entries if is_square else entries | {"/Vertices": outline.ravel().tolist()}
