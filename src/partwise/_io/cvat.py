"""CVAT's own export, "CVAT for images": one XML file with the shapes of every image."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from partwise._errors import PartwiseError
from partwise._io import outlines
from partwise._io.boxes import (
    Annotation,
    Coco,
    CocoImage,
    listed,
    read_split,
    stated_size,
    warn_left_out,
    without_unused_angles,
)
from partwise._io.folders import locate_files
from partwise._io.label_files import read_xml
from partwise._io.rotated_boxes import RotatedBox, from_angle, from_corners
from partwise._io.splits import Split

# The attributes that place each kind of shape that has a box. A polygon has `points`.
_PLACES = {
    "box": ("xtl", "ytl", "xbr", "ybr"),
    "ellipse": ("cx", "cy", "rx", "ry"),
    "mask": ("left", "top", "width", "height"),
    "polygon": (),
}


def read_cvat(path: Path, split: Split) -> Coco:
    root = read_xml(path)
    if root.tag != "annotations":
        raise PartwiseError(
            f"{path} is one XML file, and not CVAT's annotations; give the whole Pascal VOC folder"
        )
    if root.find("track") is not None:
        raise PartwiseError(f"{path} has the tracks of a video; export it as 'CVAT for images'")
    subsets: dict[str, list[Element]] = {}
    for image in root.findall("image"):
        subsets.setdefault(image.get("subset", ""), []).append(image)
    labels = [
        name
        for each in root.iterfind("meta//labels/label")
        if (name := each.findtext("name", "").strip())
    ]

    def read(subset: str) -> Coco:
        return listed(_images(subsets[subset], subset, path), labels)

    if not (found := read_split(subsets, split, read)):
        raise PartwiseError(f"{path} lists no images")
    return without_unused_angles(found)


def _images(elements: list[Element], subset: str, path: Path) -> list[CocoImage]:
    names = [each.get("name", "") for each in elements]
    if not all(name.strip() for name in names):
        raise PartwiseError(f"{path} has an <image> with no name")
    folders = [path.parent / "images" / subset, path.parent / "images", path.parent]
    images, boxless = list[CocoImage](), list[str]()
    for element, name, file in zip(elements, names, locate_files(names, folders), strict=True):
        boxes = [_box(each, f"{name} in {path}") for each in element if each.tag in _PLACES]
        # A tag describes the whole image.
        boxless += [f"<{e.tag}> of {name}" for e in element if e.tag not in (*_PLACES, "tag")]
        size = stated_size(element.get("width"), element.get("height"))
        images.append(CocoImage(len(images) + 1, name, file, boxes, size))
    warn_left_out(path, "shapes that outline nothing", boxless)
    return images


def _box(shape: Element, image: str) -> Annotation:
    if not (label := shape.get("label", "").strip()):
        raise PartwiseError(f"a <{shape.tag}> of {image} has no label")
    texts = [shape.get(key) for key in _PLACES[shape.tag]] or re.split(
        "[,;]", shape.get("points", "")
    )
    numbers = [outlines.as_number(each) for each in texts]
    angle = outlines.as_number(shape.get("rotation", 0))  # it leaves out a 0
    rotated: RotatedBox | None
    try:
        match shape.tag, numbers:
            case "box", [left, top, right, bottom]:
                xywh = outlines.rectangle((left, top, right - left, bottom - top), angle)
                rotated = from_angle(right - left, bottom - top, angle)
            case "ellipse", [x, y, across, down]:
                xywh = outlines.ellipse(x, y, across, down, angle)
                rotated = from_angle(2 * across, 2 * down, angle)
            case "mask", _:
                xywh, rotated = outlines.rectangle(numbers), None
            case _:
                xywh, rotated = outlines.polygon(numbers), from_corners(numbers)
    except ValueError as error:
        given = [*texts[:8], *filter(None, [shape.get("rotation")])]
        raise PartwiseError(f"a <{shape.tag}> of {image} has {given}, which is {error}") from None
    return Annotation(label, xywh, rotated=rotated)
