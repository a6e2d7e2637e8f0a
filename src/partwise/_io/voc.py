"""Pascal VOC folders: an XML file of boxes for each image, and perhaps lists of the splits."""

import math
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from partwise._errors import PartwiseError
from partwise._io.boxes import (
    Annotation,
    Coco,
    CocoImage,
    Shape,
    listed,
    read_split,
    stated_size,
    without_unused_angles,
)
from partwise._io.files import read_lines
from partwise._io.folders import entries, files_below, inside, normalised_name
from partwise._io.images import SUFFIXES
from partwise._io.label_files import mentions, read_xml
from partwise._io.outlines import as_number, rectangle
from partwise._io.rotated_boxes import from_angle
from partwise._io.splits import Split, role_of
from partwise._io.voc_masks import mask_boxes

_FOLDERS = ("annotations", "labels", "xml", "xmls")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TURNED = ("cx", "cy", "w", "h", "angle")  # of roLabelImg's <robndbox>, in radians


def read_voc(folder: Path, split: Split) -> Coco | None:
    """None unless it has VOC's files, in a folder of their own or beside their images."""
    if not (annotations := _annotations_in(folder)):
        return None
    pictures = inside(folder, "jpegimages") or inside(folder, "images") or folder
    files = _by_stem(files_below(annotations, {".xml"}), annotations)
    image_files = _by_stem(files_below(pictures, SUFFIXES), pictures)
    stems = _splits(folder, files, annotations)

    def read(name: str) -> Coco:
        images = list[CocoImage]()
        for stem in stems[name]:
            namesakes = image_files.get(stem, [])
            if stem not in files:
                if not namesakes:
                    raise PartwiseError(
                        f"{name}.txt of {folder} lists {stem!r}, which has no XML file or image"
                    )
                images.append(CocoImage(len(images) + 1, str(namesakes[0]), namesakes[0]))
            for file in files.get(stem, []):
                if (root := read_xml(file)).tag != "annotation":
                    continue
                named = PureWindowsPath(_text(root, "filename"))
                others = image_files.get(normalised_name(named.stem), [])
                path = _image(file, named, namesakes or others)
                size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
                boxes = _boxes(root, file)
                # In VOC itself each mask has its box. CVAT writes a shape as one or the other.
                if _is_cvats(root) and _text(root, "segmented") == "1":
                    boxes += mask_boxes(folder, file.relative_to(annotations))
                images.append(CocoImage(len(images) + 1, str(path), path, boxes, size))
        return listed(images)

    if not (found := read_split(stems, split, read)):
        raise PartwiseError(f"{folder} has no Pascal VOC annotations in its {split} split")
    return without_unused_angles(found)


def _annotations_in(folder: Path) -> Path | None:
    for place in (*filter(None, (inside(folder, name) for name in _FOLDERS)), folder):
        files = entries(folder) if place == folder else files_below(place, {".xml"})
        xml = (each for each in files if each.suffix.lower() == ".xml")
        if any(mentions(each, b"<annotation>", b"<annotation ", b"bndbox>") for each in xml):
            return place
    return None


def _splits(folder: Path, files: dict[str, list[Path]], annotations: Path) -> dict[str, list[str]]:
    """The stems of each split: by the lists in ImageSets/Main, or else by their folders."""
    main = inside(folder, "imagesets", "main")
    lists = [e for e in (entries(main) if main else []) if e.suffix.lower() == ".txt"]
    splits = {
        each.stem: list(
            dict.fromkeys(normalised_name(line.replace("\\", "/")) for _, line in read_lines(each))
        )
        for each in lists
        if role_of(each.stem)
    }
    taken, unlisted = {stem for stems in splits.values() for stem in stems}, dict[str, list[str]]()
    for stem, (file, *_) in files.items():
        if stem not in taken:
            name = next(filter(role_of, file.parent.relative_to(annotations).parts), "")
            unlisted.setdefault(name, []).append(stem)
    return unlisted | {name: stems for name, stems in splits.items() if stems}


def _by_stem(files: Iterable[Path], folder: Path) -> dict[str, list[Path]]:
    stems: dict[str, list[Path]] = {}
    for file in files:
        stem = (file.parent / file.stem).relative_to(folder).as_posix()
        stems.setdefault(normalised_name(stem), []).append(file)
    return stems


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _image(file: Path, named: PureWindowsPath, namesakes: list[Path]) -> Path:
    """An XML file's image. <filename> goes stale when files are renamed, so it only breaks ties."""
    exact = [
        each for each in namesakes if normalised_name(each.name) == normalised_name(named.name)
    ]
    if not namesakes:
        raise PartwiseError(f"{file} has no image: none has its name, or that in its <filename>")
    if len(exact or namesakes) > 1:
        first, second, *_ = exact or namesakes
        raise PartwiseError(f"{file} may be of {first} or of {second}; name one in its <filename>")
    return (exact or namesakes)[0]


def _is_cvats(root: Element) -> bool:
    return _text(root, "source/annotation") == _text(root, "source/image") == "Unknown"


def _boxes(root: Element, file: Path) -> list[Annotation]:
    # VOC counts pixels from 1. CVAT and Label Studio count from 0.
    from_zero = _is_cvats(root) or _text(root, "owner/name") == "Label Studio"
    boxes = []
    for number, element in enumerate(root.findall("object"), start=1):
        where = f"object {number} of {file}"
        if not (label := _text(element, "name")):
            raise PartwiseError(f"{where} has no <name>")
        xywh, rotated = _box(element, where, from_zero)
        difficult = _text(element, "difficult").lower() in ("1", "true")
        boxes.append(Annotation(label, xywh, difficult=difficult, rotated=rotated))
    return boxes


def _box(element: Element, where: str, from_zero: bool) -> Shape:
    tag, keys = ("bndbox", _CORNERS) if element.find("robndbox") is None else ("robndbox", _TURNED)
    texts = [_text(element, f"{tag}/{key}") for key in keys]
    numbers = [as_number(text) for text in texts]
    rotation = _text(element, "attributes/attribute[name='rotation']/value")  # CVAT's
    try:
        if keys == _TURNED:
            (x, y, width, height), angle = numbers[:4], math.degrees(numbers[4])
            xywh = rectangle((x - width / 2, y - height / 2, width, height), angle)
            return xywh, from_angle(width, height, angle)
        left, top, right, bottom = numbers
        if not from_zero and left <= right and top <= bottom:
            # The box holds both of its corners. Some tools write a 0 all the same.
            left, top = (max(each - 1, min(each, 0)) for each in (left, top))
        width, height, angle = right - left, bottom - top, as_number(rotation or 0)
        xywh = rectangle((left, top, width, height), angle)
        return xywh, from_angle(width, height, angle) if rotation else None
    except ValueError:
        turned = f" and the rotation {rotation!r}" if rotation else ""
        raise PartwiseError(
            f"{where} has the <{tag}> {texts}{turned}, not the {', '.join(keys)} of a box"
        ) from None
