"""Teaching the marks to a copy of the inspector, along with the rest of the marked images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._correction.pages import Sightings, digest_of, odds_of
from partwise._evidence.glimpses import glimpses_of
from partwise._inference.competition import one_for_each_object
from partwise._inference.inspection import WORTHY, blended
from partwise._learning.cases import Cases, joined
from partwise._learning.inspecting import SHARE, Course, teach
from partwise._learning.looks import Style
from partwise._learning.network import Network
from partwise._learning.scoring import APART
from partwise._model.detector import Detector, ShapeClass
from partwise._model.editing import with_used_inspectors
from partwise._model.marks import MarkedImage

# One step for this many cases, and the fewest and the most.
CASES_A_STEP, STEPS, RATE = 8, (40, 400), 2e-3
# The shares of the unmarked instances that are adopted, round by round.
ADOPTED = (0.6, 0.8)
# The candidates of a class that become cases. Those this far below worthy teach nothing.
KEPT, UNWORTHY = 600, 1.0
# Steps go on, up to this many, until the inspector has each mark this far on its side of even odds.
FURTHER, MARGIN = 50, 1.0


def tuned(
    detector: Detector, images: Sequence[MarkedImage], rest: dict[int, Sightings]
) -> Detector:
    """`rest` has the unmarked candidates of each marked class. Other classes stay as they are."""
    heads = {label: head for label in rest if (head := detector.classes[label].head)}
    classes, inspectors = list(detector.classes), list(detector.inspectors)
    for number in sorted({each.inspector for each in heads.values()}):
        labels = [label for label, each in heads.items() if each.inspector == number]
        network = Network.copy_of(inspectors[number], [heads[label] for label in labels])
        cases = _cases(detector, images, [(classes[n], rest[n]) for n in labels])
        own = network.odds(cases.glimpses, cases.label)
        for n, label in enumerate(labels):
            rows = cases.unlabelled & (cases.label == n)
            cases.instances[n] = np.sum(blended(heads[label], cases.odds[rows], own[rows]) > 0)
        _learn(network, cases, _style(detector, labels))
        for n, label in enumerate(labels):
            weights, bias = network.head(n)
            head = replace(heads[label], inspector=len(inspectors), weights=weights, bias=bias)
            classes[label] = replace(classes[label], head=head)
        inspectors.append(network.inspector)
    changed = replace(detector, classes=tuple(classes), inspectors=tuple(inspectors))
    return with_used_inspectors(changed)


def _style(detector: Detector, labels: list[int]) -> Style:
    objects, shapes = detector.objects, [detector.classes[label] for label in labels]
    on_dark = np.mean([each.paper < each.ink for shape in shapes for each in shape.portraits])
    both_ways = (objects.mirrored & ~objects.posed)[np.isin(objects.label, labels)].any()
    return Style(any(each.textured for each in shapes), bool(on_dark > 0.5), bool(both_ways))


def _learn(network: Network, cases: Cases, style: Style) -> None:
    rng = np.random.default_rng(0)
    steps = int(np.clip(len(cases) // CASES_A_STEP, *STEPS))
    roles = teach(network, cases, Course(style, ADOPTED, steps, RATE), rng, fresh=False)
    rows = np.flatnonzero(np.isinf(cases.odds))
    for _ in range(FURTHER):
        odds = network.odds(cases.glimpses[rows], cases.label[rows])
        if not (disobeyed := odds * np.sign(cases.odds[rows]) < MARGIN).any():
            break
        shares = np.array([rng.choice(each, SHARE) for each in (rows[disobeyed], rows)])
        network.step(cases, roles, shares, style, RATE / 10, rng)


def _cases(
    detector: Detector, images: Sequence[MarkedImage], marked: list[tuple[ShapeClass, Sightings]]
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
                Cases.of(label, number, xyxy, glimpses_of(grey, xyxy), odds[here], unclaimed)
            )
    for label, (shape, _) in enumerate(marked):
        for mark in shape.marks:
            scene = scenes.get(mark.image, len(images) + len(pieces))
            odds = np.array([np.inf if mark.right else -np.inf])
            pieces.append(Cases.of(label, scene, mark.place[None], mark.glimpse[None], odds))
        assert shape.head is not None
        box = np.array([[0, 0, 1, np.exp(shape.proportions.mean[1])]])
        for glimpse in shape.head.examples:
            scene = len(images) + len(pieces)
            pieces.append(Cases.of(label, scene, box, glimpse[None], np.array([np.inf])))
    return joined(pieces, np.zeros(len(marked)))


def _best(
    shape: ShapeClass, rest: Sightings, scales: tuple[float, float]
) -> tuple[Sightings, NDArray[np.float64]]:
    """The best candidate of each object, and its log odds."""
    odds, apart = odds_of(shape, rest, scales), rest.xyxy + APART * rest.image[:, None]
    rows = one_for_each_object(apart, np.zeros(len(odds), np.int32), odds)[0][:KEPT]
    rows = rows[odds[rows] > WORTHY - UNWORTHY]
    return rest.only(rows), odds[rows]
