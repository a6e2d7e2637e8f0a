"""Training linear heads on a frozen backbone's tokens: the box regression, and then the score.

Matches are augmented samples of the examples and right marks. Mistakes are those samples in boxes
that miss them, the other scorers' mistakes, random boxes, and then the backbone's own proposals.
A box that may be an unlabelled instance is no mistake.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from partwise._backbone import network
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, ious
from partwise._model.backbone import RINGS, BackboneHead
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.editing import with_classes, with_replaced
from partwise._progress import tracked
from partwise._scoring.backbone import BackboneScorer, blended, distinct
from partwise._scoring.swatches import Planes
from partwise._scoring.tokens import log_odds, pooled_boxes
from partwise._training.data.scenes import Kind, Scene
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.backbone_fits import (
    FOLDS,
    Rows,
    box_regression,
    fitted,
    logistics,
    obeying,
)
from partwise._training.scorers.backbone_samples import (
    IN_SIGHT,
    MISPLACED,
    random_boxes,
    samples_of,
)
from partwise._training.scorers.mining import Mined, Status

if TYPE_CHECKING:
    from partwise._backbone.network import Network

# Sheets of synthetic clutter that stand in, where there are no real pages.
CLUTTER_SHEETS = 4
# The pages that samples are laid on. All are held in memory.
GROUNDS = 6
# A search seldom shows it the very box of a mark. So a mark must also hold with its edges moved by
# these shares of its sides: each way along each axis, out and in.
_MOVES = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-1, -1, 1, 1]])
NUDGES = 0.08 * np.vstack([np.zeros(4), _MOVES, -_MOVES])


def with_backbones(
    detector: Detector, data: TrainingSet, seen: Mined
) -> tuple[Detector, NDArray[np.float64]]:
    """With heads on the backbone of the options, or else on those that the classes have.

    Also the log odds that those of `seen` then have, held out.
    """
    groups: dict[Network, list[int]] = {}
    for label, head in enumerate(each.backbone_head for each in detector.classes):
        if data.options.backbone:
            groups.setdefault(network(data.options.backbone), []).append(label)
        elif head:
            groups.setdefault(network(head.name, head.digest), []).append(label)
    odds = seen.candidates.odds.copy()
    for net, labels in groups.items():
        rows, some = np.isin(seen.candidates.label, labels), with_classes(detector, labels)
        own = seen[rows]
        among = np.searchsorted(labels, own.candidates.label).astype(np.int32)
        own = replace(own, candidates=replace(own.candidates, label=among))
        with net.unthreaded():
            heads, said = _trained(net, some, data.only(labels), own)
        detector = with_replaced(detector, labels, _with_heads(some, heads))
        odds[rows] = blended(odds[rows], said)
    return detector, odds


def _trained(
    net: "Network", detector: Detector, data: TrainingSet, seen: Mined
) -> tuple[list[BackboneHead], NDArray[np.float64]]:
    """The heads, and what they say of `seen` when it is held out."""
    config, count = data.options.config.scorers.backbone, len(detector.classes)
    rng = np.random.default_rng([data.options.seed, 7])
    scenes = [n for n, each in enumerate(data.scenes) if each.is_real][: config.pages]
    scenes = (
        scenes
        or [n for n, each in enumerate(data.scenes) if each.kind == Kind.CLUTTER][:CLUTTER_SHEETS]
    )

    grounds = [_planes(data.scenes[n]) for n in scenes[:: -(-len(scenes) // GROUNDS)]]
    labels = tracked(range(count), count, "Showing examples to the backbone")
    samples, lines, moves = zip(
        *(samples_of(net, detector, data, n, grounds, rng) for n in labels), strict=True
    )
    regression = box_regression(np.concatenate(lines), np.concatenate(moves), config)
    blank = BackboneHead(
        net.name, net.digest, np.zeros((RINGS, net.depth), np.float32), 0.0, *regression
    )
    old = (each.backbone_head for each in detector.classes)
    priors = [each if each and each.digest == net.digest else blank for each in old]

    pages = tracked(scenes, len(scenes), "Showing pages to the backbone")
    looked, objects, others = zip(
        *(_on_page(net, detector, data, seen, n, len(scenes), rng) for n in pages), strict=True
    )
    rows = [*samples, *objects, *others]
    heads, _ = fitted(priors, Rows.concatenate(rows), config)
    scorer = BackboneScorer(net, _with_heads(detector, heads), list(range(count)), config.mining)
    for number in tracked(scenes, len(scenes), "Mining the backbone's mistakes"):
        image = _planes(data.scenes[number])
        rows.append(_judged(net, image, scorer.proposals(image).boxes, data, number))
    every = Rows.concatenate(rows)
    heads, truth = fitted(priors, every, config)

    shown, where = Rows.concatenate(objects), np.concatenate(looked)
    said, label = np.full(len(seen), -np.inf), seen.candidates.label[where]
    # Only a new class gets a threshold.
    for fold in range(FOLDS if blank in priors else 0):
        blind = logistics(priors, replace(every, truth=truth)[every.fold != fold], config)
        held = np.flatnonzero(shown.fold == fold)
        said[where[held]] = log_odds(blind, shown.rings[held])[np.arange(len(held)), label[held]]
    marked = [
        _marked(net, detector.classes[n], heads[n], n, data, samples[n]) for n in range(count)
    ]
    return marked, said


def _on_page(
    net: "Network",
    detector: Detector,
    data: TrainingSet,
    seen: Mined,
    number: int,
    pages: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.intp], Rows, Rows]:
    """The likeliest of `seen` on one page, their rows, and those of random boxes."""
    config, here = data.options.config.scorers.backbone, np.flatnonzero(seen.scene == number)
    image, found, status = _planes(data.scenes[number]), seen.candidates[here], seen.status[here]
    likeliest = distinct(found.bounds, found.odds, config.mistakes // pages)
    chosen = np.union1d(np.flatnonzero(status == Status.BOXED), likeliest)
    boxes = np.vstack(
        [found.bounds[chosen], random_boxes(detector, image, config.random // pages + 1, rng)]
    )
    rows, example = _judged(net, image, boxes, data, number), seen.example[here[chosen]]
    # What the other scorers take for an instance is spared from the start.
    likely = found[(found.odds > config.spared) & (status == Status.UNLABELLED)]
    near, which = np.nonzero(ious(boxes, likely.bounds) > MISPLACED)
    rows.truth[near, likely.label[which]] = 0
    rows.fold[np.flatnonzero(example >= 0)] = example[example >= 0] % FOLDS
    return here[chosen], rows[: len(chosen)], rows[len(chosen) :]


def _judged(net: "Network", image: Planes, boxes: Boxes, data: TrainingSet, number: int) -> Rows:
    """As mistakes, but where they are on a box of the class."""
    scene, truth = data.scenes[number], np.full((len(boxes), len(data.classes)), -1, np.int8)
    overlap = ious(boxes, scene.boxes)
    row, box = np.nonzero((overlap > MISPLACED) & (scene.labels >= 0))
    truth[row, scene.labels[box]] = 0
    alone = (overlap.max(axis=1, initial=0) < IN_SIGHT) & (scene.kind == Kind.PARTLY_LABELLED)
    return Rows(
        pooled_boxes(net, image, boxes).rings, truth, alone, np.full(len(boxes), number % FOLDS)
    )


def _marked(
    net: "Network",
    shape: ClassModel,
    head: BackboneHead,
    label: int,
    data: TrainingSet,
    samples: Rows,
) -> BackboneHead:
    """Obeying the marks on the pages."""
    rings, right = [], list[bool]()
    for scene in (each for each in data.scenes if shape.marks and label in each.rejected):
        boxes = scene.boxes[scene.labels == label], scene.rejected[label]
        marked = np.vstack(boxes)[:, None]
        nudged = marked + NUDGES * np.tile(marked[..., 2:] - marked[..., :2], 2)
        rings.append(pooled_boxes(net, _planes(scene), nudged.reshape(-1, 4)).rings)
        right += np.repeat([True, False], [len(NUDGES) * len(each) for each in boxes]).tolist()
    if not right:
        return head
    usual, margin = samples.rings.mean(axis=0), data.options.config.scorers.calibration.mark_margin
    return obeying(head, np.concatenate(rings), np.array(right), usual, margin)


def _with_heads(detector: Detector, heads: list[BackboneHead]) -> Detector:
    classes = (replace(c, backbone_head=h) for c, h in zip(detector.classes, heads, strict=True))
    return replace(detector, classes=tuple(classes))


def _planes(scene: Scene) -> Planes:
    picture = scene.original(color=True) if scene.original else None
    grey = picture.grey if picture else scene.read()
    return Planes.of(
        Pyramid.for_step(grey, max(grey.shape) / 64), picture.chroma if picture else None
    )
