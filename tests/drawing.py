"""Line drawings with known boxes, dark on white, for tests to learn from and search."""

import json

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

FINE = 4  # strokes are drawn this much larger, and averaged down

_TURN = np.linspace(0, 2 * np.pi, 33)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)]) / 2 + 0.5
_VALVE = [(0, 0), (1, 1), (1, 0), (0, 1), (0, 0)]

# Each shape is its width over its height, and strokes through (x, y) points of the unit square.
SHAPES = {
    "E": (0.7, [[(1, 0), (0, 0), (0, 1), (1, 1)], [(0, 0.5), (0.8, 0.5)]]),
    "F": (0.7, [[(1, 0), (0, 0), (0, 1)], [(0, 0.5), (0.8, 0.5)]]),
    "L": (1.0, [[(0, 0), (0, 1), (1, 1)]]),
    "square": (1.0, [[(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)]]),
    "circle": (1.0, [_CIRCLE]),
    "cross": (1.0, [[(0, 0), (1, 1)], [(0, 1), (1, 0)]]),
    "triangle": (1.0, [[(0, 1), (0.5, 0), (1, 1), (0, 1)]]),
    "valve": (1.4, [_VALVE]),
    "valve with a stem": (1.4, [_VALVE, [(0.5, 0.5), (0.5, 0)], [(0.35, 0), (0.65, 0)]]),
    # Too slight a difference for a rigid class to reject, until it is taught to.
    "valve with a nub": (1.4, [_VALVE, [(0.5, 0.5), (0.5, 0.28)]]),
    "flag": (0.8, [[(0, 1), (0, 0), (1, 0.3), (0, 0.6)]]),
    "mirrored flag": (0.8, [[(1, 1), (1, 0), (0, 0.3), (1, 0.6)]]),
    "ruler": (200 / 6, [[(0, 0.5), (1, 0.5)], *([(x, 0), (x, 1)] for x in np.linspace(0, 1, 9))]),
}


class Sheet:
    """A page that remembers the label and the xyxy box of each shape on it."""

    def __init__(self, width, height, seed=0):
        self._canvas = Image.new("L", (width * FINE, height * FINE), 255)
        self._pen = ImageDraw.Draw(self._canvas)
        self._rng = np.random.default_rng(seed)
        self.truth = []

    @property
    def pixels(self):
        return np.array(self._canvas.reduce(FINE))

    def stroke(self, points, width=2.0):
        fine = [tuple(point) for point in np.multiply(points, FINE)]
        self._pen.line(fine, fill=0, width=round(width * FINE), joint="curve")

    def cover(self, xyxy, grey=255):
        """Paint over whatever is there, by default with paper."""
        self._pen.rectangle([FINE * value for value in xyxy], fill=grey)

    def put(self, label, x, y, size=40, wobble=0.015):
        """Draw a shape about (x, y). `size` is the geometric mean of its box's sides."""
        aspect, strokes = SHAPES[label]
        sides = size * np.sqrt([aspect, 1 / aspect])
        width = max(1.25, sides.min() / 16)
        # One smooth bend for all strokes, so that those that meet still do.
        phases = self._rng.uniform(0, 2 * np.pi, 2)
        for stroke in strokes:
            points = np.array(stroke) + wobble * np.sin(4 * np.array(stroke)[:, ::-1] + phases)
            self.stroke((points - 0.5) * (sides - width) + (x, y), width)
        self.truth.append((label, (*((x, y) - sides / 2), *((x, y) + sides / 2))))
        return self

    def hatch(self, xyxy, spacing=6):
        """Cross-hatch a square, along both diagonals."""
        left, top, right, bottom = xyxy
        side = right - left
        for d in range(0, side, spacing):
            for start, end in ((left, right), (right, left)):
                step = d if start < end else -d
                self.stroke([(start + step, top), (end, bottom - d)], 1.25)
                self.stroke([(start, top + d), (end - step, bottom)], 1.25)

    def write(self, xyxy, height=13):
        """Fill a box with lines of random letters."""
        left, top, right, bottom = xyxy
        letters = list("abcdefghijklmnopqrstuvwxyzoxOX   ")
        for y in range(top, bottom - height, height):
            text = "".join(self._rng.choice(letters, round(1.9 * (right - left) / height)))
            self._pen.text((left * FINE, y * FINE), text, fill=0, font_size=height * FINE)


def crop(label, size=40, seed=0, wobble=0.015):
    """One shape that fills its image."""
    aspect, _ = SHAPES[label]
    width, height = round(size * aspect**0.5), round(size / aspect**0.5)
    return Sheet(width, height, seed).put(label, width / 2, height / 2, size, wobble).pixels


def scribble(number, shake=0):
    """One of an endless alphabet, about 56 px long and cropped to its ink. `shake` picks a hand."""
    points = 6 + 56 * np.random.default_rng(number).random((7, 2))
    sheet = Sheet(68, 68)
    sheet.stroke(points + np.random.default_rng(shake).normal(0, bool(shake) / 2, (7, 2)), 2.5)
    image = Image.fromarray(sheet.pixels)
    return np.array(image.crop(ImageOps.invert(image).getbbox()))


def posed(pixels, shape, centre, angle=0, scale=1, mirrored=False):
    """On white, flipped, scaled and turned counter-clockwise about its middle, at x + iy."""
    y, x = np.indices(shape) + 0.5
    source = (x + 1j * y - centre) * np.exp(1j * np.radians(angle)) / scale
    places = source.imag + (len(pixels) - 1) / 2, source.real + (pixels.shape[1] - 1) / 2
    pixels = pixels[:, ::-1] if mirrored else pixels
    return ndimage.map_coordinates(pixels, places, order=1, mode="grid-constant", cval=255)


def grid(labels, size=40, columns=4, seed=100, wobble=0.015):
    """The shapes in rows, well apart and off any lattice."""
    pitch = round(2.3 * size)
    sheet = Sheet(pitch * min(columns, len(labels)), pitch * -(-len(labels) // columns), seed)
    rng = np.random.default_rng(seed)
    for i, label in enumerate(labels):
        place = np.add(divmod(i, columns)[::-1], rng.uniform(0.42, 0.58, 2))
        sheet.put(label, *(pitch * place), size, wobble)
    return sheet


def write_coco(folder, pages):
    """Save (sheet, the part of its truth that is labelled) pairs, and return the file's path."""
    labels = sorted({label for _, truth in pages for label, _ in truth})
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": i, "name": label} for i, label in enumerate(labels)],
    }
    for number, (sheet, truth) in enumerate(pages):
        Image.fromarray(sheet.pixels).save(folder / f"{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.png"})
        for label, (left, top, right, bottom) in truth:
            box = [left, top, right - left, bottom - top]
            coco["annotations"].append(
                {"image_id": number, "category_id": labels.index(label), "bbox": box}
            )
    path = folder / "boxes.json"
    path.write_text(json.dumps(coco))
    return path
