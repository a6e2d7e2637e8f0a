"""COCO files of images and boxes, as the data set has them and as annotation tools write them."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from partwise._errors import PartwiseError
from partwise._io import label_studio, outlines
from partwise._io.boxes import (
    Annotation,
    Coco,
    CocoImage,
    Id,
    Shape,
    stated_size,
    warn_left_out,
    without_unused_angles,
)
from partwise._io.files import replacing
from partwise._io.folders import entries, locate_files
from partwise._io.label_files import read_json, typed
from partwise._io.rotated_boxes import RotatedBox, from_angle, from_corners
from partwise._io.splits import role_in, role_of
from partwise._io.upright import is_stored_sideways

# Pixels by which a `bbox` may differ from the box around its polygon, from rounding both.
_BBOX_SLACK = 3


class _Image(Struct):
    id: Id
    file_name: str
    width: Any = None
    height: Any = None


class _Category(Struct):
    id: Id
    name: Id


class _Mask(Struct):
    counts: str | list[int]
    size: tuple[int, int]  # height and width


class _Instance(Struct):
    image_id: Id
    category_id: Id
    bbox: list[float] | None = None
    segmentation: Any = None  # read only in place of a bbox, since tools put anything here
    iscrowd: Any = 0
    attributes: Any = None


class _File(Struct):
    images: list[_Image] | None
    categories: list[_Category] | None = None
    annotations: list[_Instance] | None = None
    info: Any = None


def read_coco(path: Path) -> Coco:
    """Read a COCO file, with or without annotations, and locate its images."""
    return parsed_coco(read_json(path), path)


def parsed_coco(data: Any, path: Path) -> Coco:
    """The same, of the JSON value of that file."""
    if not isinstance(data, dict) or "images" not in data:
        raise PartwiseError(f"{path} is not a COCO file: it has no list of 'images'")
    file = typed(data, _File, path)
    by_label_studio = _entry(file.info, "contributor") == "Label Studio"
    names, images = _names(file, path), _images(file, path, by_label_studio)
    # Label Studio states the size of the stored pixels, though its boxes are on the upright image.
    sideways = {
        number: image.size
        for number, image in images.items()
        if by_label_studio and image.size and is_stored_sideways(image.path, image.size)
    }
    instances, shapeless = file.annotations or [], []
    only_masks = all(isinstance(each.segmentation, dict) and _is_crowd(each) for each in instances)
    for number, each in enumerate(instances):
        where = f"{path}: annotations[{number}]"
        if each.image_id not in images:
            raise PartwiseError(f"{where} is of image {each.image_id!r}, which is not listed")
        if each.category_id not in names:
            raise PartwiseError(f"{where} is of category {each.category_id!r}, which is not listed")
        if not (each.bbox or each.segmentation):
            shapeless.append(f"annotations[{number}]")
            continue
        (xywh, rotated), scale = _box(each, where), (1.0, 1.0)
        if each.segmentation and (size := sideways.get(each.image_id)):
            # It also multiplies a polygon's fractions by that size.
            scale = size[1] / size[0], size[0] / size[1]
            xywh = tuple(a * b for a, b in zip(xywh, scale * 2, strict=True))
        rotated = rotated or _outlined(each.segmentation, scale, xywh)
        # CVAT, which writes `attributes`, marks every mask as a crowd, since COCO keeps only crowds
        # as masks. A file of nothing else can only mean the same.
        one = isinstance(each.segmentation, dict) and (only_masks or each.attributes is not None)
        box = Annotation(
            names[each.category_id], xywh, _is_crowd(each) and not one, rotated=rotated
        )
        images[each.image_id].annotations.append(box)
    warn_left_out(path, "annotations with no 'bbox' and no 'segmentation'", shapeless)
    images |= {n: replace(images[n], size=(size[1], size[0])) for n, size in sideways.items()}
    ids = {name: number for number, name in names.items()}
    return without_unused_angles(Coco(list(images.values()), ids))


def write_coco(coco: Coco, path: Path) -> None:
    boxes = [(image.id, each) for image in coco.images for each in image.annotations]
    data = {
        "info": {},  # some releases of pycocotools need it to load results
        "images": [{"id": image.id, "file_name": image.file_name} for image in coco.images],
        "categories": [{"id": number, "name": name} for name, number in coco.category_ids.items()],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": coco.category_ids[label],
                "bbox": xywh,
                "area": xywh[2] * xywh[3],
                "iscrowd": int(crowd),
            }
            for number, (image, (label, xywh, crowd, *_)) in enumerate(boxes, start=1)
        ],
    }
    with replacing(path) as file:
        file.write(json.dumps(data).encode() + b"\n")


def _images(file: _File, path: Path, by_label_studio: bool) -> dict[Id, CocoImage]:
    if not file.images:
        raise PartwiseError(f"{path}: it lists no images")
    names = [each.file_name for each in file.images]
    for number, name in enumerate(names):
        if not name.strip() or "\0" in name:
            raise PartwiseError(f"{path}: images[{number}] cannot have {name!r} as its 'file_name'")
    locate = label_studio.locate if by_label_studio else locate_files
    images: dict[Id, CocoImage] = {}
    for each, place in zip(file.images, locate(names, _image_folders(path)), strict=True):
        if each.id in images:
            raise PartwiseError(f"{path}: two images have the id {each.id!r}")
        size = stated_size(each.width, each.height)
        images[each.id] = CocoImage(each.id, each.file_name, place, size=size)
    return images


def _image_folders(path: Path) -> list[Path]:
    """Where to look for images: beside the file, or in its split's folder, or in `images`."""
    roots, role = [path.parent], role_in(path.stem)
    if path.absolute().parent.name.lower() in ("annotations", "labels"):
        roots.append(path.absolute().parent.parent)
    shared = [each for root in roots for each in entries(root) if each.name.lower() == "images"]
    inside = [each for folder in (*shared, *roots) for each in entries(folder)]
    own = [each for each in inside if f"_{path.stem}".lower().endswith(f"_{each.name.lower()}")]
    own += [each for each in inside if role and role_of(each.name) == role]
    return [path.parent, *own, *(each / "images" for each in own), *shared, *roots[1:]]


def _names(file: _File, path: Path) -> dict[Id, str]:
    names: dict[Id, str] = {}
    for number, each in enumerate(file.categories or []):
        if each.id in names:
            raise PartwiseError(f"{path}: two categories have the id {each.id!r}")
        names[each.id] = str(each.name).strip()
        if not names[each.id]:
            raise PartwiseError(f"{path}: categories[{number}] has an empty 'name'")
    return names


def _box(instance: _Instance, where: str) -> Shape:
    bbox, shape = instance.bbox or [], instance.segmentation
    if shape and not any(bbox):
        return _around(shape, f"{where}'s 'segmentation'"), None
    # CVAT writes a turned rectangle as it was before the turn. Other shapes' boxes are final.
    angle = None if shape and shape != [[]] else _entry(instance.attributes, "rotation")
    try:
        xywh = outlines.rectangle(bbox, degrees := outlines.as_number(angle or 0))
        return xywh, None if angle is None else from_angle(bbox[2], bbox[3], degrees)
    except ValueError:
        turned = f" and the rotation {angle!r}" if angle else ""
        spelled = ", ".join(f"{each:g}" for each in bbox[:8])
        raise PartwiseError(
            f"{where} has the bbox [{spelled}]{turned}, which is not [x, y, width, height]"
            + " and degrees" * bool(angle)
        ) from None


def _outlined(
    segmentation: Any, scale: tuple[float, float], xywh: outlines.Xywh
) -> RotatedBox | None:
    """Of one polygon that is a rectangle, unless `xywh` was cut short or is of something else."""
    match segmentation:
        case [list(polygon)] if len(polygon) <= 10:
            points = [outlines.as_number(e) * scale[n % 2] for n, e in enumerate(polygon)]
            with suppress(ValueError):
                if math.dist(outlines.polygon(points), xywh) <= _BBOX_SLACK:
                    return from_corners(points)
    return None


def _around(segmentation: Any, where: str) -> outlines.Xywh:
    shape: Any = typed(
        segmentation, _Mask if isinstance(segmentation, dict) else list[list[float]], where
    )
    try:
        if isinstance(shape, _Mask):
            return outlines.coco_mask(shape.counts, shape.size[0])
        return outlines.polygon([value for each in shape for value in each])
    except ValueError as error:
        raise PartwiseError(f"{where} is {error}, and it has no 'bbox'") from None


def _is_crowd(instance: _Instance) -> bool:
    return instance.iscrowd in (1, "1")


def _entry(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None
