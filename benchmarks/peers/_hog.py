"""HOG with a linear SVM, trained on jittered examples and hard negatives.

Negatives start as random windows and the other classes' examples, warped like the positives.
Mining then adds false matches from the pages and the background. On a partly labelled page the
best matches are mostly unlabelled objects, so they are skipped.

Tried on the twelve dev pages of `music`: area 32 to 64, context 1 to 2.25, cost 0.003 to 0.05,
jitter 0.08 and 0.13, skip 10 and 25, overlap 0.15 and 0.3, and suppression across classes, which
did not help. Window size matters most, and gains nothing beyond area 48 with context 1.75.

Tried on `cars`: area 60 to 250, context -0.5 and 0, reach 0 and 1, signed or not, 9 and 12 bins,
blur 0 and 0.7, cost 0.002 to 0.1, jitter 0.02 to 0.08, overlap 0.15 to 0.5.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
from sklearn.svm import LinearSVC

from ._images import pad, resample
from ._protocol import Detections, Example, Training
from ._ranking import Candidates, overlaps, peaks, rank, suppress

CELL = 4  # Side of a HOG cell and stride of the window, in pixels of a pyramid level.
BORDER = 3  # Cells by which a window may hang over the edge of the image.
LEVELS_PER_OCTAVE = 4
FLOOR = -1.2  # SVM scores below this are neither reported nor mined.
SAME_OBJECT = 0.3  # IoU above which mining takes two boxes for one object.
SHEET = 6  # Background images along each side of a sheet.

Pyramid = dict[int, np.ndarray]
"""HOG blocks (rows, columns, depth) by level."""


def _scale(level: int) -> float:
    return 2 ** (-level / LEVELS_PER_OCTAVE)


@dataclass
class _Window:
    """One class's sliding window."""

    label: str
    levels: range  # The pyramid levels that it searches.
    size: np.ndarray  # Width and height of the object inside it, in pixels of a level.
    cells: np.ndarray  # Its own width and height, with context.
    positives: list[np.ndarray] = field(default_factory=list)
    negatives: list[np.ndarray] = field(default_factory=list)
    weights: np.ndarray = field(init=False)  # (rows, columns, depth)
    bias: float = 0.0

    def features(self, blocks: np.ndarray, x: int, y: int) -> np.ndarray:
        """Copy the blocks under the window when its corner is at cell (x, y)."""
        columns, rows = self.cells - 1
        return blocks[y : y + rows, x : x + columns].copy()

    def train(self, cost: float) -> None:
        samples = np.array(self.positives + self.negatives)
        is_object = np.arange(len(samples)) < len(self.positives)
        svm = LinearSVC(C=cost, dual=True, tol=0.01, intercept_scaling=10, random_state=0)
        svm.fit(samples.reshape(len(samples), -1), is_object)
        self.weights = svm.coef_.reshape(samples.shape[1:]).astype(np.float32)
        self.bias = float(svm.intercept_[0])

    def search(self, pyramid: Pyramid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the boxes, scores and (level, x, y) places of the best windows."""
        found = [np.empty((0, 8))]
        for level in self.levels:
            if np.less_equal(self.weights.shape, pyramid[level].shape).all():
                corners, scores = peaks(_correlate(pyramid[level], self.weights) + self.bias, FLOOR)
                centres = (corners - BORDER + self.cells / 2) * CELL
                boxes = np.hstack([centres - self.size / 2, centres + self.size / 2])
                levels = np.full(len(scores), level)
                found.append(np.column_stack([boxes / _scale(level), scores, levels, corners]))
        rows = np.concatenate(found)
        return rows[:, :4], rows[:, 4], rows[:, 5:].astype(int)


@dataclass
class HogSvm:
    """One linear SVM a class on `cv2.HOGDescriptor` blocks, slid over a shared pyramid.

    Attributes:
        area: Cells that a typical object covers. It sets each class's working resolution.
        context: Cells of context on each side of the object.
        reach: Pyramid levels searched above and below a class's typical size.
        signed: Whether dark-to-light differs from light-to-dark.
        bins: Orientations in a histogram.
        blur: Gaussian sigma, in pixels of a level.
        cost: The SVM's C.
        jitter: Standard deviation of a copy's rotation (radians), shear and log stretch.
        copies: Random affine copies of each example.
        rounds: Rounds of mining. Each takes its own share of the pages.
        skip: Best matches of a class on a partly labelled page that are not taken as negatives.
        mined: Hard negatives taken for a class from a page.
        overlap: IoU above which a detection suppresses one of its own class.
    """

    area: float
    context: float
    reach: int
    signed: bool
    bins: int
    blur: float
    cost: float
    jitter: float
    copies: int = 30
    rounds: int = 3
    skip: int = 25
    mined: int = 100
    overlap: float = 0.3
    name: str = "HOG + SVM"

    def fit(self, training: Training) -> None:
        rng = np.random.default_rng(0)
        examples = list(training.examples())
        labels = sorted({example.label for example in examples})
        self._windows = [self._window(label, examples) for label in labels]
        pages = list(self._pages(training, rng))
        if not pages:
            raise ValueError("HOG needs negatives: give it whole pages or background images")
        for window in self._windows:
            for example in examples:
                if example.label == window.label:
                    window.positives += self._jittered(window, example, self.copies, rng)
                else:
                    window.negatives += self._jittered(window, example, 3, rng)
            for page, _, _ in pages:
                for example in _random_boxes(window, page, 500 // len(pages) + 1, rng):
                    window.negatives += self._jittered(window, example, 1, rng)
            window.train(self.cost)
        for turn in range(self.rounds):
            for page, known, skip in pages[turn :: self.rounds]:
                self._mine(page, known, skip)
            for window in self._windows:
                window.train(self.cost)
        for window in self._windows:
            window.positives, window.negatives = [], []

    def detect(self, image: np.ndarray) -> Detections:
        return rank(self._candidates(image), self.overlap)

    def _candidates(self, image: np.ndarray) -> Iterator[Candidates]:
        pyramid = self._pyramid(image)
        for window in self._windows:
            boxes, scores, _ = window.search(pyramid)
            yield boxes, scores, window.label

    def _window(self, label: str, examples: list[Example]) -> _Window:
        size = np.median([e.box[2:] - e.box[:2] for e in examples if e.label == label], axis=0)
        level = round(LEVELS_PER_OCTAVE * np.log2(size.prod() / self.area / CELL**2) / 2)
        size *= _scale(level)
        cells = np.maximum(np.round(size / CELL + 2 * self.context), 2).astype(int)
        return _Window(label, range(level - self.reach, level + self.reach + 1), size, cells)

    def _blocks(self, image: np.ndarray) -> np.ndarray:
        """Return the normalised 2 x 2-cell block at every cell, as (rows, columns, depth)."""
        block, cell = (2 * CELL, 2 * CELL), (CELL, CELL)
        hog = cv2.HOGDescriptor(
            block, block, cell, cell, self.bins, 1, -1, 0, 0.2, False, 64, self.signed
        )
        return hog.compute(image, cell).reshape(image.shape[0] // CELL - 1, -1, 4 * self.bins)

    def _pyramid(self, image: np.ndarray) -> Pyramid:
        return {
            level: self._blocks(pad(resample(image, _scale(level), self.blur), BORDER * CELL, CELL))
            for level in {level for window in self._windows for level in window.levels}
        }

    def _jittered(
        self, window: _Window, example: Example, copies: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Return the features of random affine copies of an example, fitted to the window."""
        size = example.box[2:] - example.box[:2]
        centre = (example.box[:2] + example.box[2:]) / 2 - 0.5
        # Warp at about the image's resolution and shrink afterwards, as the pyramid does.
        zoom = np.sqrt(size.prod() / window.size.prod())
        canvas = np.round((window.cells + 2) * CELL * zoom).astype(int)
        features = []
        for _ in range(copies):
            turn, shear, *stretch = rng.normal(0, self.jitter, 4)
            # Anywhere from the example's own proportions to the window's.
            stretch = np.exp(stretch) * (size / window.size / zoom) ** rng.uniform()
            linear = np.array([[1, shear - turn], [turn, 1]]) * stretch
            shift = rng.uniform(-0.5, 0.5, 2) * CELL * zoom
            matrix = np.column_stack([linear, centre + shift - linear @ (canvas - 1) / 2])
            patch = cv2.warpAffine(
                example.image,
                matrix,
                canvas,
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REFLECT,
            )
            blocks = self._blocks(pad(resample(patch, 1 / zoom, self.blur), 0, CELL))
            features.append(window.features(blocks, 1, 1))
        return features

    def _pages(
        self, training: Training, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, list[tuple[np.ndarray, str]], int]]:
        """Yield each source of negatives, its labelled boxes, and how many matches to skip."""
        for image, boxes, labels in zip(
            training.images, training.boxes, training.labels, strict=True
        ):
            whole = np.array([0, 0, image.shape[1], image.shape[0]])
            if not (overlaps(whole, np.reshape(boxes, (-1, 4))) > 0.5).any():  # Not a crop.
                yield image, list(zip(boxes, labels, strict=True)), self.skip
        for sheet in _sheets(training.background, training.mirror, rng):
            yield sheet, [], 0

    def _mine(self, page: np.ndarray, known: list[tuple[np.ndarray, str]], skip: int) -> None:
        """Add each window's best false matches on a page to its negatives."""
        pyramid = self._pyramid(page)
        for window in self._windows:
            boxes, scores, places = window.search(pyramid)
            kept = suppress(boxes, scores, SAME_OBJECT, skip + self.mined)[skip:]
            for box, label in known:
                if label == window.label:
                    kept = kept[overlaps(box, boxes[kept]) < SAME_OBJECT]
            window.negatives += [window.features(pyramid[at], x, y) for at, x, y in places[kept]]


def _correlate(blocks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the dot product of `weights` with `blocks` at every place where it fits."""
    rows, columns, depth = weights.shape
    height, width = blocks.shape[0] - rows + 1, blocks.shape[1] - columns + 1
    products = weights.reshape(-1, depth) @ blocks.reshape(-1, depth).T
    products = products.reshape(rows, columns, *blocks.shape[:2])
    scores = np.zeros((height, width), np.float32)
    for y, x in np.ndindex(rows, columns):
        scores += products[y, x, y : y + height, x : x + width]
    return scores


def _random_boxes(
    window: _Window, page: np.ndarray, count: int, rng: np.random.Generator
) -> list[Example]:
    """Return boxes of the window's typical size, anywhere on the page."""
    size = window.size / _scale(window.levels[len(window.levels) // 2])
    centres = rng.uniform(size=(count, 2)) * page.shape[::-1]
    return [Example(page, np.r_[centre - size / 2, centre + size / 2], "") for centre in centres]


def _sheets(images: list[np.ndarray], mirror: bool, rng: np.random.Generator) -> list[np.ndarray]:
    """Tile background images into sheets, since each alone may leave a window no room to slide.

    All are cropped to the size of the smallest.
    """
    if not images:
        return []
    tiles = images + [image[:, ::-1] for image in images if mirror]
    height, width = np.min([tile.shape for tile in tiles], axis=0)
    count = -(-len(tiles) // SHEET**2)
    layouts = np.resize(rng.permutation(len(tiles)), (count, SHEET, SHEET))
    return [
        np.block([[tiles[index][:height, :width] for index in row] for row in layout])
        for layout in layouts
    ]
