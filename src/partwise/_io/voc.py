"""Pascal VOC folders: an XML file of boxes for each image, and perhaps lists of the splits."""

import math
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from partwise._errors import PartwiseError
from partwise._io.coco import Annotation, Coco, CocoImage, Id, as_number, stated_size
from partwise._io.files import read_bytes, read_lines
from partwise._io.folders import entries, files_below, normalised_name
from partwise._io.idx import Split
from partwise._io.images import SUFFIXES

# The first of these lists in ImageSets/Main is read. Without one, every image is.
_LISTS = {"train": ("train.txt", "trainval.txt"), "test": ("test.txt", "val.txt")}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def is_voc(folder: Path) -> bool:
    """Whether it has XML files in `Annotations`, or annotations beside their images."""
    if annotations := _inside(folder, "annotations"):
        return bool(files_below(annotations, {".xml"}))
    held = entries(folder)
    files = [each for each in held if each.suffix.lower() == ".xml"]
    return bool(files) and (not any(map(Path.is_dir, held)) or any(map(_is_annotation, files)))


def read_voc(folder: Path, split: Split) -> Coco:
    annotations = _inside(folder, "annotations") or folder
    pictures = _inside(folder, "jpegimages") or _inside(folder, "images") or folder
    files = _by_stem(files_below(annotations, {".xml"}), annotations)
    image_files = _by_stem(files_below(pictures, SUFFIXES), pictures)
    listing = _inside(folder, "imagesets", "main")
    listing = listing and next(filter(None, (_inside(listing, n) for n in _LISTS[split])), None)
    stems = [line.replace("\\", "/") for _, line in read_lines(listing)] if listing else files
    images: list[CocoImage] = []
    for stem in dict.fromkeys(map(normalised_name, stems)):
        namesakes = image_files.get(stem, [])
        if stem not in files:
            if not namesakes:
                raise PartwiseError(f"{listing} lists {stem!r}, which has no XML file or image")
            images.append(CocoImage(len(images) + 1, str(namesakes[0]), namesakes[0]))
        for file in files.get(stem, []):
            if (root := _root(file)).tag != "annotation":
                continue
            named = PureWindowsPath(_text(root, "filename"))
            path = _image(
                file, named, namesakes or image_files.get(normalised_name(named.stem), [])
            )
            boxes = [_box(each, n, file) for n, each in enumerate(root.findall("object"), 1)]
            size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
            images.append(CocoImage(len(images) + 1, str(path), path, boxes, size))
    if not images:
        raise PartwiseError(f"{listing or folder} has no Pascal VOC annotations")
    labels = sorted({box.label for image in images for box in image.annotations})
    ids: dict[str, Id] = {label: number for number, label in enumerate(labels, start=1)}
    return Coco(images, ids)


def _inside(folder: Path, *names: str) -> Path | None:
    """The path below `folder` with these names, in any case."""
    found = next((each for each in entries(folder) if each.name.lower() == names[0]), None)
    return _inside(found, *names[1:]) if found and names[1:] else found


def _by_stem(files: Iterable[Path], folder: Path) -> dict[str, list[Path]]:
    stems: dict[str, list[Path]] = {}
    for file in files:
        stem = (file.parent / file.stem).relative_to(folder).as_posix()
        stems.setdefault(normalised_name(stem), []).append(file)
    return stems


def _root(file: Path) -> Element:
    data = read_bytes(file)
    try:
        return ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise PartwiseError(
            f"{file} is not XML in UTF-8 or in a stated encoding: {error}"
        ) from None


def _is_annotation(file: Path) -> bool:
    try:
        return _root(file).tag == "annotation"
    except PartwiseError:
        return False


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


def _box(element: Element, number: int, file: Path) -> Annotation:
    if not (label := _text(element, "name")):
        raise PartwiseError(f"object {number} of {file} has no <name>")
    texts = [_text(element, f"bndbox/{corner}") for corner in _CORNERS]
    left, top, right, bottom = corners = [as_number(text) for text in texts]
    if not all(map(math.isfinite, corners)) or right < left or bottom < top:
        raise PartwiseError(
            f"object {number} of {file} has the <bndbox> {texts}, not xmin, ymin, xmax and ymax"
        )
    # Pixels count from 1, and the box holds both of its corners. Some tools write a 0 all the same.
    left, top = (max(each - 1, min(each, 0)) for each in (left, top))
    difficult = _text(element, "difficult").lower() in ("1", "true")
    return Annotation(label, (left, top, right - left, bottom - top), difficult=difficult)
