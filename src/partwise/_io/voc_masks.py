"""The masks of a Pascal VOC folder, as boxes.

One picture gives each instance a colour, another each class, and labelmap.txt names the latter.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._errors import PartwiseError
from partwise._io.boxes import Annotation
from partwise._io.files import read_lines
from partwise._io.images import image_errors, size_of


def mask_boxes(folder: Path, name: Path) -> list[Annotation]:
    """`name` is the path of an XML file, from the folder of those."""
    from scipy.ndimage import find_objects

    picture, listing = name.with_suffix(".png"), folder / "labelmap.txt"
    instances = _colors(folder / "SegmentationObject" / picture)
    classes = _colors(file := folder / "SegmentationClass" / picture)
    if instances.shape != classes.shape:
        raise PartwiseError(f"{file} has another size than its picture in SegmentationObject")
    # A line is label:r,g,b:parts:actions.
    lines = (line.rsplit(":", 3) for _, line in read_lines(listing) if line[0] != "#")
    labels = {rest[0].replace(" ", ""): label.strip() for label, *rest in lines if rest}
    # Black, the background, gets the number 0.
    numbers = np.searchsorted(np.union1d(instances, [0]), instances)
    boxes = []
    for number, (rows, columns) in enumerate(find_objects(numbers), start=1):
        color = int(classes[rows, columns][numbers[rows, columns] == number][0])
        if not (label := labels.get(rgb := ",".join(map(str, color.to_bytes(3))))):
            raise PartwiseError(f"{file} has the colour {rgb}, which {listing} does not name")
        sides = columns.stop - columns.start, rows.stop - rows.start
        boxes.append(Annotation(label, (columns.start, rows.start, *sides)))
    return boxes


def _colors(path: Path) -> NDArray[np.int32]:
    """Each pixel as 0xRRGGBB."""
    size_of(path)  # refuses one that is over the limit
    with image_errors(str(path)), Image.open(path, formats=["PNG"]) as image:
        return np.asarray(image.convert("RGB")) @ np.array([1 << 16, 1 << 8, 1], np.int32)
