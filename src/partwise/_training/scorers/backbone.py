"""Training linear heads on a frozen backbone's tokens: the box regression, and then the score.

Matches are augmented samples of the examples and right marks. Mistakes are those samples in boxes
that miss them, the other scorers' mistakes, random boxes, and then the backbone's own proposals.
A box that may be an unlabelled instance is no mistake.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from partwise._backbone import network
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, boxes_about, extents, ious
from partwise._geometry.pose import turn_of
from partwise._model.backbone import BOXED, RINGS, SIDE, BackboneHead
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.examples import WHITE
from partwise._progress import tracked
from partwise._scoring.backbone import BackboneScorer, blended, distinct
from partwise._scoring.swatches import Planes
from partwise._scoring.tokens import (
    BATCH,
    Floats,
    Pooled,
    box_pictures,
    joined,
    log_odds,
    pictures,
    pooled,
    pooled_boxes,
)
from partwise._search.config import DEFAULT
from partwise._table import Table
from partwise._threads import in_parallel
from partwise._training.data.examples import Example, from_exemplar
from partwise._training.data.scenes import Kind, Scene
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.config import BackboneConfig
from partwise._training.scorers.mining import Mined, Status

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
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Rows(Table):
    """What the heads are fitted to."""

    rings: Floats
    truth: NDArray[np.int8]  # (n, classes) 1 for a match, -1 for a mistake, 0 if it is not known
    open: NDArray[np.bool_]  # whether it may be an instance that has no box
    fold: NDArray[np.intp]


def with_backbone(
    detector: Detector, data: TrainingSet, seen: Mined
) -> tuple[Detector, NDArray[np.float64]]:
    """With a head for each class; and the log odds that those of `seen` then have, held out."""
    config, old = data.options.config.scorers.backbone, [e.backbone_head for e in detector.classes]
    known = next(filter(None, old), None)
    net = (
        network(data.options.backbone)
        if data.options.backbone
        else network(known.name, known.digest)
    )
    old = [each if each and each.digest == net.digest else None for each in old]
    rng, count = np.random.default_rng([data.options.seed, 7]), len(old)
    real = [n for n, each in enumerate(data.scenes) if each.is_real][: config.pages]
    scenes = real or [n for n, each in enumerate(data.scenes) if each.kind == Kind.CLUTTER][:4]
    with net.unthreaded():
        grounds = _planes(data.scenes[scenes[0]])
        made = [
            _samples(net, detector, data, n, grounds, rng)
            for n in tracked(range(count), count, "Showing examples to the backbone")
        ]
        samples, (lines, moves) = (
            Rows.concatenate([e[0] for e in made]),
            (np.concatenate([e[n] for e in made]) for n in (1, 2)),
        )
        regression = _regression(lines, moves, config)
        heads = [
            each
            or BackboneHead(
                net.name, net.digest, np.zeros((RINGS, net.depth), np.float32), 0.0, *regression
            )
            for each in old
        ]

        looked, rings, rows = [], [], [samples]
        for number in tracked(scenes, len(scenes), "Showing pages to the backbone"):
            scene, here = data.scenes[number], np.flatnonzero(seen.scene == number)
            image, found = _planes(scene), seen.candidates[here]
            boxed = np.flatnonzero(seen.status[here] == Status.BOXED)
            chosen = np.union1d(
                boxed, distinct(found.bounds, found.odds, config.mistakes // len(scenes))
            )
            boxes = np.vstack(
                [
                    found.bounds[chosen],
                    _random_boxes(detector, image, config.random // len(scenes) + 1, rng),
                ]
            )
            own = _judged(pooled_boxes(net, image, boxes).rings, boxes, scene, number, count)
            # What the other scorers take for an instance is spared from the start.
            likely = found[(found.odds > config.spared) & (seen.status[here] == Status.UNLABELLED)]
            near, which = np.nonzero(ious(boxes, likely.bounds) > MISPLACED)
            own.truth[near, likely.label[which]] = 0
            on = np.flatnonzero(seen.example[here[chosen]] >= 0)
            own.fold[on] = seen.example[here[chosen[on]]] % FOLDS
            looked.append(here[chosen])
            rings.append(own[: len(chosen)])
            rows.append(own)
        fitted, _ = _fitted(heads, Rows.concatenate(rows), config)
        scorer = BackboneScorer(_with_heads(detector, fitted), list(range(count)), config.mining)
        for number in tracked(scenes, len(scenes), "Mining the backbone's mistakes"):
            image = _planes(data.scenes[number])
            if len(boxes := scorer.proposals(image).boxes):
                rows.append(
                    _judged(
                        pooled_boxes(net, image, boxes).rings,
                        boxes,
                        data.scenes[number],
                        number,
                        count,
                    )
                )
    every = Rows.concatenate(rows)
    fitted, truth = _fitted(heads, every, config)
    shown, said = Rows.concatenate(rings), np.full(len(seen), -np.inf)
    where, held = np.concatenate(looked), np.empty((len(shown), count))
    for fold in range(FOLDS):
        taught = replace(every, truth=truth)[every.fold != fold]
        others = [_logistic(head, taught, n, config) for n, head in enumerate(heads)]
        held[shown.fold == fold] = log_odds(others, shown.rings[shown.fold == fold])
    said[where] = held[np.arange(len(where)), seen.candidates.label[where]]
    return _with_heads(detector, fitted), blended(seen.candidates.odds, said)


def _with_heads(detector: Detector, heads: list[BackboneHead]) -> Detector:
    classes = (replace(c, backbone_head=h) for c, h in zip(detector.classes, heads, strict=True))
    return replace(detector, classes=tuple(classes))


def _planes(scene: Scene) -> Planes:
    picture = scene.original(color=True) if scene.original else None
    grey = picture.grey if picture else scene.read()
    return Planes.of(Pyramid.for_step(grey, max(grey.shape) / 64), picture and picture.chroma)


def _random_boxes(detector: Detector, image: Planes, count: int, rng: np.random.Generator) -> Boxes:
    sizes = rng.choice([each.median for each in detector.classes], (count, 1))
    sides = sizes * np.exp(rng.normal(0, 0.4, (count, 1)) + rng.normal(0, 0.25, (count, 2)))
    return boxes_about((rng.random((count, 2)) * image.grey.shape) @ (1j, 1), sides)


def _judged(rings: Floats, boxes: Boxes, scene: Scene, number: int, count: int) -> Rows:
    """As mistakes, but where they are on a box of the class."""
    truth, overlap = np.full((len(boxes), count), -1, np.int8), ious(boxes, scene.boxes)
    row, box = np.nonzero((overlap > MISPLACED) & (scene.labels >= 0))
    truth[row, scene.labels[box]] = 0
    open = (overlap.max(axis=1, initial=0) < IN_SIGHT) & (scene.kind == Kind.PARTLY_LABELLED)
    return Rows(rings, truth, open, np.full(len(boxes), number % FOLDS))


def _samples(
    net: "Network",
    detector: Detector,
    data: TrainingSet,
    label: int,
    ground: Planes,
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
    backdrops = _random_boxes(detector, ground, len(examples), rng)

    def batch(work: tuple[int, np.random.Generator]) -> Pooled:
        rows, own = range(work[0], min(work[0] + BATCH, len(examples))), work[1]
        shown = box_pictures(ground, backdrops[rows], net.stride)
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
    """An example in a random view, through a box that strays from its own by `shift` and `stretch`."""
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
    grey = levels.mean(axis=2, keepdims=True)
    levels = grey + (levels - grey) * rng.uniform(0.4, 1.3)
    picture[:] = (levels * np.exp(rng.normal(0, LIGHT) + rng.normal(0, LIGHT / 5, 3))).clip(
        0, WHITE
    )


def _regression(lines: Floats, moves: Floats, config: BackboneConfig) -> tuple[Floats, Floats]:
    """Ridge regression, shared by the classes and the axes, and the same read from either end."""
    lines, moves = lines.reshape(-1, *lines.shape[2:]), moves.reshape(-1, 2)
    weights, bias = [], []
    for sign, target in zip((-1, 1), moves.T, strict=True):
        folded = (lines + sign * lines[:, ::-1])[:, : SIDE // 2 + 1].reshape(len(lines), -1)
        mean, usual = (each.mean(axis=0) * (sign > 0) for each in (folded, target))
        folded -= mean
        decay = config.regression_decay * len(folded) * folded.var() * lines.shape[-1]
        if len(folded) < folded.shape[1]:
            half = folded.T @ linalg.solve(
                folded @ folded.T + decay * np.eye(len(folded), dtype=np.float32),
                target - usual,
                assume_a="pos",
            )
        else:
            half = linalg.solve(
                folded.T @ folded + decay * np.eye(folded.shape[1], dtype=np.float32),
                folded.T @ (target - usual),
                assume_a="pos",
            )
        whole = np.zeros(lines.shape[1:], np.float32)
        whole[: SIDE // 2 + 1] = half.reshape(-1, lines.shape[-1])
        weights.append(whole + sign * whole[::-1])
        bias.append(usual - mean @ half)
    return np.array(weights, np.float32), np.array(bias, np.float32)


def _fitted(
    heads: list[BackboneHead], rows: Rows, config: BackboneConfig
) -> tuple[list[BackboneHead], NDArray[np.int8]]:
    """With what they took for the truth: open boxes that a first fit likes are no mistakes."""

    def fit(rows: Rows, decay: float) -> list[BackboneHead]:
        own = replace(config, decay=decay)
        return list(in_parallel(lambda n: _logistic(heads[n], rows, n, own), range(len(heads))))

    # A stiff fit cannot learn a few wrong labels by heart.
    liked = log_odds(fit(rows, config.stiff_decay), rows.rings) > config.liked
    truth = np.where(liked & rows.open[:, None], 0, rows.truth).astype(np.int8)
    return fit(replace(rows, truth=truth), config.decay), truth


def _logistic(head: BackboneHead, rows: Rows, label: int, config: BackboneConfig) -> BackboneHead:
    """A logistic regression, whose prior is the head as it stands."""
    if not (used := rows.truth[:, label] != 0).any():  # one example on one page fills one fold
        return head
    features, signs = (
        rows.rings[used].reshape(used.sum(), -1),
        rows.truth[used, label].astype(float),
    )
    share = np.where(
        signs > 0, config.of_matches / max(1, (signs > 0).sum()), 1 / max(1, (signs < 0).sum())
    )
    offset, mean = log_odds([head], rows.rings[used])[:, 0], features.mean(axis=0)
    features = (features - mean) / np.float32(math.sqrt(head.weights.shape[1]))

    def objective(packed: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = packed[:-1]
        margins = signs * (features @ weights.astype(np.float32) + packed[-1] + offset)
        slopes = -signs * share * special.expit(-margins)
        loss = share @ np.logaddexp(0, -margins) + config.decay / 2 * weights @ weights
        return loss, np.append(
            slopes.astype(np.float32) @ features + config.decay * weights, slopes.sum()
        )

    first = np.zeros(features.shape[1] + 1)
    packed = optimize.minimize(
        objective, first, jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-7}
    ).x
    change = (packed[:-1] / math.sqrt(head.weights.shape[1])).astype(np.float32)
    return replace(
        head,
        weights=head.weights + change.reshape(head.weights.shape),
        bias=float(head.bias + packed[-1] - change @ mean),
    )
