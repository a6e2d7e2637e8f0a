"""Examples as a backbone is shown them: in random views, through boxes that stray from theirs."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes, boxes_about, ious
from partwise._geometry.pose import turn_of
from partwise._model.backbone import BOXED, SIDE
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.examples import WHITE
from partwise._scoring.swatches import Planes
from partwise._scoring.tokens import (
    BATCH,
    Floats,
    Pooled,
    box_pictures,
    joined,
    pictures,
    pooled,
)
from partwise._threads import in_parallel
from partwise._training.data.examples import Example, from_exemplar
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.backbone_fits import FOLDS, Rows

if TYPE_CHECKING:
    from partwise._backbone.network import Network

# A box is a match from this IoU, and a mistake below that; between, it only teaches the regression,
MATCH = 0.62
MISPLACED = 0.4
# down to this.
IN_SIGHT = 0.2
# The deviations of a sample's box, in its sides and their logs, and how often each is drawn.
STRAYS = (0.05, 0.16, 0.4)
OFTEN = (0.4, 0.3, 0.3)
# Of a sample's view: the most that it is foreshortened, and the deviation of the log of its light.
TILT = 0.6
LIGHT = 0.25
# The share of a photograph's samples that get other surroundings, from this many half sides out;
MOVED = 0.4, 1.1
# and that get each of a few bands across them, of up to this share of their box.
BANDED = 0.25, 0.2
BANDS = 2


def random_boxes(detector: Detector, image: Planes, count: int, rng: np.random.Generator) -> Boxes:
    sizes = rng.choice([each.median for each in detector.classes], (count, 1))
    sides = sizes * np.exp(rng.normal(0, 0.4, (count, 1)) + rng.normal(0, 0.25, (count, 2)))
    return boxes_about((rng.random((count, 2)) * image.grey.shape) @ (1j, 1), sides)


def samples_of(
    net: "Network",
    detector: Detector,
    data: TrainingSet,
    label: int,
    grounds: list[Planes],
    rng: np.random.Generator,
) -> tuple[Rows, Floats, Floats]:
    """Of one class. Those in sight also give their lines, and the moves that would place them."""
    shape, config = detector.classes[label], data.options.config.scorers.backbone
    marks = [from_exemplar(label, n, each.exemplar) for n, each in enumerate(shape.marks)]
    right = [e for e, m in zip(marks, shape.marks, strict=True) if m.right]
    right = [*(each for each in data.classes[label] if not each.mirrored), *right]
    wrong = [e for e, m in zip(marks, shape.marks, strict=True) if not m.right]
    count = max(
        min(
            config.samples,
            config.all_samples // len(detector.classes),
            config.samples_per_example * len(right),
        ),
        2 * BATCH,
    )
    examples = [*(right[n] for n in np.resize(rng.permutation(len(right)), count)), *wrong * BATCH]
    stray = np.append(rng.choice(STRAYS, count, p=OFTEN), [STRAYS[0]] * (len(examples) - count))
    shift, stretch = stray[:, None] * rng.normal(size=(2, len(stray), 2))
    stretch = 0.9 * stretch + stray[:, None] * rng.normal(0, 0.8, (len(stray), 1))

    def batch(work: tuple[int, np.random.Generator]) -> Pooled:
        rows, own = range(work[0], min(work[0] + BATCH, len(examples))), work[1]
        ground = grounds[own.integers(len(grounds))]
        shown = box_pictures(ground, random_boxes(detector, ground, len(rows), own), net.stride)
        for picture, n in zip(shown, rows, strict=True):
            _draw(picture, examples[n], shape, detector, shift[n], stretch[n], own)
        return pooled(net, shown)

    firsts = range(0, len(examples), BATCH)
    rings, lines = joined(
        list(in_parallel(batch, zip(firsts, rng.spawn(len(firsts)), strict=True)))
    )
    halves = np.exp(stretch) / 2
    overlap = ious(np.hstack([shift - halves, shift + halves]), np.array([[-0.5, -0.5, 0.5, 0.5]]))[
        :, 0
    ]
    truth, is_right = (
        np.full((len(examples), len(detector.classes)), -1, np.int8),
        np.arange(len(examples)) < count,
    )
    truth[:, label] = (overlap > MATCH) * 1 - (overlap < MISPLACED)
    truth[~is_right] = -1 * (np.arange(truth.shape[1]) == label)
    fold, used = (
        np.array([each.number % FOLDS for each in examples]),
        is_right & (overlap > IN_SIGHT),
    )
    moves = np.stack([-shift / np.exp(stretch), -stretch], axis=2).astype(np.float32)
    return Rows(rings, truth, np.zeros(len(truth), bool), fold), lines[used], moves[used]


def _draw(
    picture: Floats,
    example: Example,
    shape: ClassModel,
    detector: Detector,
    shift: NDArray[np.float64],
    stretch: NDArray[np.float64],
    rng: np.random.Generator,
) -> None:
    """An example in a random view, through a box that strays by `shift` and `stretch`."""
    ranges = detector.ranges
    angle = float(ranges.nearest_angle(rng.uniform(-1, 1) * ranges.widest_angle))
    # A thing that may stand at any angle may be tilted too. A mirror image looks much the same.
    axis = turn_of(rng.uniform(0, 180))
    lost = (1 - TILT) * rng.random() ** 2 * (1 if ranges.rotate and shape.photographic else 0.4)
    flip = -1 if (ranges.mirror or shape.photographic) and rng.random() < 0.5 else 1
    axes = np.array([flip, 1j]) * turn_of(angle)  # where the example's x and y go
    axes -= lost * axis * (axes / axis).real
    power, reach = 1 / (1 - shape.roundness), axes * example.sides[::-1]
    sides = np.array([np.linalg.norm(each, power) for each in (reach.imag, reach.real)])
    down, right = sides * np.exp(stretch) / (BOXED * len(picture) / SIDE)
    wanted = np.array([(shift * sides) @ (1j, 1), right, 1j * down])
    x, y = np.linalg.solve([axes.real, axes.imag], [wanted.real, wanted.imag])
    frame = (x + 1j * y + [complex(*example.centre[::-1]), 0, 0])[None]
    levels = pictures(Planes.of(example.grey, example.chroma), frame, picture.shape[:2])[0]
    if example.opacity and shape.photographic:
        opacity = pictures(Planes(example.opacity, ()), frame, picture.shape[:2])[0] / WHITE
        levels += (1 - opacity) * (picture - WHITE)
    if shape.photographic:
        levels = np.where(_hidden(len(picture), frame[0], example, rng)[..., None], picture, levels)
    grey = levels.mean(axis=2, keepdims=True)
    levels = grey + (levels - grey) * rng.uniform(0.4, 1.3)
    picture[:] = (levels * np.exp(rng.normal(0, LIGHT) + rng.normal(0, LIGHT / 5, 3))).clip(
        0, WHITE
    )


def _hidden(
    side: int, frame: NDArray[np.complex128], example: Example, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Where a sample shows its backdrop. `frame` takes its pixels to the example's."""
    places = np.arange(side) - (side - 1) / 2
    own = frame[0] + frame[1] * places + frame[2] * places[:, None] - complex(*example.centre[::-1])
    own = 2 * (own.real / example.sides[1] + 1j * own.imag / example.sides[0])
    hidden = (np.maximum(abs(own.real), abs(own.imag)) > MOVED[1]) & (rng.random() < MOVED[0])
    for _ in range(rng.binomial(BANDS, BANDED[0])):
        across = (own * turn_of(rng.uniform(0, 180))).real - rng.uniform(-1, 1)
        hidden |= abs(across) < rng.uniform(0, BANDED[1])
    return hidden
