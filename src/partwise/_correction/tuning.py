"""Teaching the marks to a copy of the CNN, along with the rest of the marked images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._correction.pages import Sightings, digest_of, odds_of
from partwise._correction.refit import obeying
from partwise._model.cnn import Cnn, Head
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.editing import with_used_cnns
from partwise._model.marks import MarkedImage
from partwise._pipeline.suppression import one_for_each_object
from partwise._scoring.cnn import LOWEST, WORTHY, blended, outputs, traits_of
from partwise._scoring.foveated_crops import foveated_crops_of
from partwise._training.scorers.cnn import Course, teach, with_experience
from partwise._training.scorers.cnn_augmentation import Style
from partwise._training.scorers.cnn_data import Cases, joined
from partwise._training.scorers.cross_validation import APART
from partwise._training.scorers.network import Network

# One step for this many cases, and the fewest and the most.
CASES_A_STEP, STEPS, RATE = 8, (40, 400), 1e-3
# The images hold about this many times the instances that are found.
UNFOUND = 1.4
# The shares of the unmarked instances that are adopted, round by round.
ADOPTED = (0.45, 0.55)
# The candidates of a class that become cases. Those this far below worthy teach nothing.
KEPT, UNWORTHY = 600, 1.0
# The CNN's log odds for a mark may differ by this, once its box has moved a little.
LEEWAY = 3.0


def tuned(
    detector: Detector, images: Sequence[MarkedImage], rest: dict[int, Sightings], novices: set[int]
) -> Detector:
    """`rest` has the unmarked candidates of each marked class. Other classes stay as they are.

    Only `novices`, which had no marks before, give the CNN more say, so that no instance
    counts twice.
    """
    heads = {label: head for label in rest if (head := detector.classes[label].head)}
    classes, cnns = list(detector.classes), list(detector.cnns)
    for number in sorted({each.cnn for each in heads.values()}):
        own = {label: each for label, each in heads.items() if each.cnn == number}
        cases = _cases(detector, images, [(classes[label], rest[label]) for label in own])
        style = _style(detector, list(own))
        cnn, taught = _taught(cnns[number], list(own.values()), cases, style)
        for label, (head, adopted) in zip(own, taught, strict=True):
            if label in novices:
                head = with_experience(head, adopted, style.photographic)
            shape = replace(classes[label], head=replace(head, cnn=len(cnns)))
            classes[label] = _overruled(shape, cnn, rest[label], detector.ranges.scales)
        cnns.append(cnn)
    changed = replace(detector, classes=tuple(classes), cnns=tuple(cnns))
    return with_used_cnns(changed)


def _taught(
    cnn: Cnn, heads: list[Head], cases: Cases, style: Style
) -> tuple[Cnn, list[tuple[Head, int]]]:
    """With each head, the count of the unmarked instances that it adopted."""
    network = Network.copy_of(cnn, heads)
    odds = network.odds(cases.foveated_crops, cases.label)
    unmarked = [cases.unlabelled & (cases.label == label) for label in range(len(heads))]
    pairs = zip(heads, unmarked, strict=True)
    found = np.array([np.sum(blended(h, cases.odds[rows], odds[rows]) > 0) for h, rows in pairs])
    course = Course(style, ADOPTED, int(np.clip(len(cases) // CASES_A_STEP, *STEPS)), RATE)
    cases = replace(cases, instances=UNFOUND * found)
    roles = teach(network, cases, course, np.random.default_rng(0), fresh=False)
    taught = []
    for label, (head, rows) in enumerate(zip(heads, unmarked, strict=True)):
        weights, bias = network.head(label)
        taught.append((replace(head, weights=weights, bias=bias), int(roles.match[rows].sum())))
    return network.cnn, taught


def _style(detector: Detector, labels: list[int]) -> Style:
    templates, shapes = detector.templates, [detector.classes[label] for label in labels]
    exemplars = [each for shape in shapes for each in shape.exemplars]
    cropped = any(each.opacity is not None and not each.plain for each in exemplars)
    on_dark = np.mean([each.paper < each.ink for each in exemplars])
    both_ways = (templates.mirrored & ~templates.posed)[np.isin(templates.label, labels)].any()
    return Style(
        any(each.photographic for each in shapes), cropped, bool(on_dark > 0.5), bool(both_ways)
    )


def _overruled(
    shape: ClassModel, cnn: Cnn, rest: Sightings, scales: tuple[float, float]
) -> ClassModel:
    """The linear head makes up for each mark that the CNN still doubts."""
    head = shape.head
    assert head is not None
    traits = traits_of(cnn, np.array([each.foveated_crop for each in shape.marks]))
    signs = np.array([1 if each.right else -1 for each in shape.marks])
    doubts = (LEEWAY - signs * outputs(head, traits)[:, 0].clip(LOWEST)).clip(0)
    found = rest.features[odds_of(shape, rest, scales) > 0]
    matches = np.vstack([found, shape.trained.unseen.ravel()])
    return obeying(shape, matches, scales, doubts * head.trust / head.deference)


def _cases(
    detector: Detector, images: Sequence[MarkedImage], marked: list[tuple[ClassModel, Sightings]]
) -> Cases:
    """What is on none of `images` has a scene of its own."""
    kept = [_best(shape, rest, detector.ranges.scales) for shape, rest in marked]
    scenes, pieces = {}, []
    for number, image in enumerate(images):
        grey = image.read()
        scenes[digest_of(grey)] = number
        for label, (rest, odds) in enumerate(kept):
            here = rest.image == number
            xyxy, unclaimed = rest.xyxy[here], rest.rival[here] < np.inf
            pieces.append(
                Cases.of(label, number, xyxy, foveated_crops_of(grey, xyxy), odds[here], unclaimed)
            )
    for label, (shape, _) in enumerate(marked):
        for mark in shape.marks:
            scene = scenes.get(mark.image, len(images) + len(pieces))
            odds = np.array([np.inf if mark.right else -np.inf])
            pieces.append(Cases.of(label, scene, mark.place[None], mark.foveated_crop[None], odds))
        assert shape.head is not None
        box = np.array([[0, 0, 1, np.exp(shape.proportions.mean[1])]])
        for foveated_crop in shape.head.examples:
            scene = len(images) + len(pieces)
            pieces.append(Cases.of(label, scene, box, foveated_crop[None], np.array([np.inf])))
    return joined(pieces, np.zeros(len(marked)))


def _best(
    shape: ClassModel, rest: Sightings, scales: tuple[float, float]
) -> tuple[Sightings, NDArray[np.float64]]:
    """The best candidate of each object, and its log odds."""
    odds, apart = odds_of(shape, rest, scales), rest.xyxy + APART * rest.image[:, None]
    rows = one_for_each_object(apart, np.zeros(len(odds), np.int32), odds)[0][:KEPT]
    rows = rows[odds[rows] > WORTHY - UNWORTHY]
    return rest.only(rows), odds[rows]
