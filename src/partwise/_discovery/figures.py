"""The *figure* of a shape in a drawing: the ink that is its own, pixel by pixel.

Cells blur a stroke over their neighbours, so they neither tell where it ends nor tell it from a few
specks. Pixels do. An instance's own ink is that which its fellows have too, and so not a speck, a
neighbour, or a line that runs through it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._discovery.completion import Shape, round_robin
from partwise._discovery.mosaic import CELL, PAPER, Mosaic
from partwise._discovery.paper import NEIGHBOURS
from partwise._features.cells import GRAIN

# A line comes from outside if it starts this many pixels from a box. Fewer take in neighbours.
SURROUND = 3 * CELL
# Ink differs from the paper by this share of the instance's contrast. Lower adds a blurred rim.
INK_SHARE = 0.35
# A blot is an instance's own if the others agree on it this share as much as on most ink. Lower
# keeps strokes that wander, and specks beside them.
MIN_AGREEMENT = 0.3
# A line from outside is erased this many pixels into a box, which is about as far as cells blur.
# More also erase a stroke of the shape that such a line continues.
LINE_DEPTH = 5 * CELL // 2
# The pixels that a side of an instance's box may lie from the usual place. More follow handwriting
# closer, and also whatever touches it.
MAX_SIDE_ERROR = CELL
# The instances that are compared. More are steadier, and slower.
MAX_COMPARED = 40
# A blot is a stroke from this length, in pixels. Higher takes small shapes for specks.
MIN_STROKE = 3 * CELL
# The geometric mean of a figure's sides, in pixels, at least. Lower makes classes of scraps of
# strokes, and so small a class is slow to seek.
MIN_SIZE = 3 * CELL
# A pattern of dots is no accident from this similarity. Lower takes in specks that lie alike.
MIN_DOTTED_SIMILARITY = 0.65

_BOX = (slice(SURROUND, -SURROUND),) * 2


class Figure:
    def __init__(self, mosaic: Mosaic, shape: Shape) -> None:
        self._mosaic, self._shape = mosaic, shape
        self._boxes = CELL * shape.boxes.astype(np.intp)
        self._pieces = mosaic.piece_at(shape.centres[: shape.count])
        rows = round_robin(self._pieces, MAX_COMPARED)
        deviations = [self._deviation(row) for row in rows]
        mean = np.mean(deviations, axis=0)[_BOX]
        self._strong = mean >= (np.median(mean) + mean.max()) / 2
        inked = np.sum([self._ink(each)[_BOX] for each in deviations], axis=0)
        # For an instance with ink at a pixel, the share of the others that have ink there.
        self._agreement = (inked - 1).clip(0) / (len(rows) - 1)
        self._usual_agreement = (inked * self._agreement).sum() / max(1, inked.sum())
        self._compared = [self._blots(each) for each in deviations]
        boxes = [_around(each) for each in self._compared if len(each)]
        self._usual_box = np.median(boxes, axis=0) if boxes else np.zeros(4)

    @property
    def is_drawn(self) -> bool:
        """Whether it has some size, and most instances have a stroke or the very same dots."""
        if np.prod(self._usual_box[2:] - self._usual_box[:2]) < MIN_SIZE**2:
            return False
        longest = [(each[:, 2:] - each[:, :2]).max(initial=0) for each in self._compared]
        is_dotted = np.median([len(each) for each in self._compared]) > 1
        is_copied = self._shape.median_similarity >= MIN_DOTTED_SIMILARITY
        return bool(np.median(longest) >= MIN_STROKE or (is_dotted and is_copied))

    def boxes(self) -> NDArray[np.float64]:
        """As `Shape.boxes`, but tight around the ink."""
        usual = self._usual_box
        blots = (self._blots(self._deviation(row)) for row in range(len(self._boxes)))
        own = np.array([_around(each) if len(each) else usual for each in blots])
        own = np.where(np.abs(own - usual) <= MAX_SIDE_ERROR, own, usual)
        return (np.tile(self._boxes[:, :2], 2) + own) / CELL

    def _deviation(self, row: int) -> NDArray[np.float32]:
        """How far each pixel in and around a box is from the paper's grey; 0 off its page."""
        mosaic, (top, left, bottom, right) = self._mosaic, self._boxes[row]
        y = np.arange(top - SURROUND, bottom + SURROUND).clip(0, mosaic.grey.shape[0] - 1)[:, None]
        x = np.arange(left - SURROUND, right + SURROUND).clip(0, mosaic.grey.shape[1] - 1)
        on_piece = mosaic.piece_map[y // CELL, x // CELL] == self._pieces[row]
        return np.abs(mosaic.grey[y, x] - np.float32(PAPER)) * on_piece

    def _ink(self, deviation: NDArray[np.float32]) -> NDArray[np.bool_]:
        contrast = np.quantile(deviation[_BOX][self._strong], 0.9)
        return deviation > max(GRAIN, INK_SHARE * contrast)

    def _blots(self, deviation: NDArray[np.float32]) -> NDArray[np.intp]:
        """The top, left, bottom and right of each connected piece of an instance's own ink."""
        ink = self._ink(deviation)
        lines = _lines_from_outside(ink)[_BOX]
        lines[LINE_DEPTH:-LINE_DEPTH, LINE_DEPTH:-LINE_DEPTH] = False
        blots, count = ndimage.label(ink[_BOX] & ~lines, NEIGHBOURS)
        areas = np.bincount(blots.ravel(), minlength=count + 1)[1:]
        agreement = np.bincount(blots.ravel(), self._agreement.ravel(), count + 1)[1:] / areas
        spans = [(y.start, x.start, y.stop, x.stop) for y, x in ndimage.find_objects(blots)]
        own = agreement > MIN_AGREEMENT * self._usual_agreement
        return np.array(spans, np.intp).reshape(-1, 4)[own]


def _lines_from_outside(ink: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The unbroken runs of ink that start at a border, along its rows and columns."""
    # Thickened, so that a run stays on a line that leans or frays.
    thick, lines = ndimage.maximum_filter(ink, 3), np.zeros_like(ink)
    for turns in range(4):
        turned = np.rot90(lines, turns)
        turned |= np.logical_and.accumulate(np.rot90(thick, turns))
    return lines


def _around(boxes: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.append(boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0))
