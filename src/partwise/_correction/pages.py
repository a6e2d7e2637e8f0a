"""What the marked images hold: each mark's picture, and the candidates on and around the marks."""

import hashlib
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.leaves import Filters
from partwise._features.pyramid import Pyramid
from partwise._features.warps import as_grey, pyramid_for, warped
from partwise._geometry.boxes import (
    Boxes,
    areas,
    boxes_about,
    centres_of,
    corners_of,
    enclosing,
    intersections,
    ious,
)
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.examples import Grey
from partwise._model.marks import Mark, MarkedImage, StoredMark
from partwise._model.resolution import cell_size
from partwise._pipeline.suppression import INSIDE, RIVALS, one_for_each_object
from partwise._scoring.box_prior import oddness
from partwise._scoring.foveated_crops import foveated_crops_of
from partwise._scoring.linear import Features, log_odds
from partwise._search.dense import propose
from partwise._search.tiles import Search, Tile, searches_for, tiles
from partwise._search.upright import verified
from partwise._threads import in_parallel
from partwise._training.data.examples import (
    SURROUNDINGS,
    check_not_blank,
    check_sides,
    exemplar_of,
    from_page,
)
from partwise._training.data.training_set import OVERHANG

# A candidate is on a mark above the first IoU. Above the second it is too near to be judged.
ON, NEAR = 0.5, 0.3
# The likeliest candidates that a mark keeps, and that a class keeps of the rest. Each takes 5 kB.
KEPT_ON_A_MARK, KEPT = 16, 3000


class Sightings(NamedTuple):
    """Candidates of one class."""

    features: Features
    strength: NDArray[np.float32]
    xyxy: Boxes
    image: NDArray[np.intp]
    rival: NDArray[np.float64]  # the log odds of the likeliest other class that claims the place

    def only(self, rows: NDArray[np.intp | np.bool_]) -> "Sightings":
        return Sightings._make(column[rows] for column in self)


def odds_of(
    shape: ClassModel, seen: Sightings | StoredMark, scales: tuple[float, float]
) -> NDArray[np.float64]:
    """As detection has them, before competition."""
    odd = oddness(shape.proportions, seen.xyxy.astype(float), scales)
    return log_odds(shape.trained, seen.features, seen.strength) - odd


def likeliest(shape: ClassModel, pile: list[Sightings], scales: tuple[float, float]) -> Sightings:
    every = Sightings(*map(np.concatenate, zip(_nothing(shape), *pile, strict=True)))
    return every.only(np.argsort(-odds_of(shape, every, scales), kind="stable")[:KEPT])


def digest_of(grey: Grey) -> str:
    return hashlib.sha256(repr(grey.shape).encode() + grey.tobytes()).hexdigest()[:16]


def look_over(
    detector: Detector, filters: Filters, image: MarkedImage, number: int, whole: bool
) -> tuple[dict[int, tuple[StoredMark, ...]], dict[int, Sightings]]:
    """Each class's marks, old and new; and its candidates on the rest of the image.

    Unless `whole`, only the tiles that hold a mark are searched.
    """
    grey, classes = image.read(), detector.classes
    digest = digest_of(grey)
    places = np.array([_place(mark, image.name, grey.shape) for mark in image.marks])
    seen = _sighted(detector, filters, searches_for(detector), grey, None if whole else places)
    marks = {label: shape.marks for label, shape in enumerate(classes)}
    for mark, place in zip(image.marks, places, strict=True):
        members = [n for n, each in enumerate(classes) if each.label == mark.label]
        taken = _remembered(detector, filters, mark, members, grey, seen, digest, place)
        for label in members:
            # The last word on a detection stands.
            kept = (m for m in marks[label] if m.image != digest or _iou(m.place, place) <= ON)
            marks[label] = (*kept, *taken.get(label, ()))

    here = [(classes[n].label, m) for n, own in marks.items() for m in own if m.image == digest]
    claims = _claims(detector, seen, here)
    rest = {}
    for label, each in seen.items():
        name = classes[label].label
        own = np.array([m.place for other, m in here if other == name], float).reshape(-1, 4)
        each = each.only(ious(each.xyxy, own).max(axis=1, initial=0) <= NEAR)
        rivals = [claim for other, claim in claims if other != name]
        rest[label] = each._replace(
            image=np.full(len(each.image), number), rival=_rivalry(each.xyxy, rivals)
        )
    return marks, rest


def _place(mark: Mark, image: str, shape: tuple[int, ...]) -> Boxes:
    """The upright box around a mark that can be learned from."""
    left, top, right, bottom = mark.xyxy
    check_sides(f"the box of {mark.name}", bottom - top, right - left)
    place = enclosing(corners_of(np.array([mark.xyxy]), np.array([mark.angle])))
    if areas(place.clip(0, shape[::-1] * 2))[0] < (1 - OVERHANG) ** 2 * areas(place)[0]:
        size = f"{shape[1]} x {shape[0]}"
        raise PartwiseError(f"the box of {mark.name} lies outside {image}, which is {size}")
    return place[0]


def _remembered(
    detector: Detector,
    filters: Filters,
    mark: Mark,
    members: Collection[int],
    grey: Grey,
    seen: dict[int, Sightings],
    digest: str,
    place: Boxes,
) -> dict[int, tuple[StoredMark]]:
    """Of merged classes, each learns a wrong mark, and the one that likes it best a right one."""
    box, templates = np.array(mark.xyxy), detector.templates
    own, flipped = np.isin(templates.label, list(members)), False
    if mark.angle or (mark.mirrored and not (own & templates.mirrored & ~templates.posed).any()):
        grey, box = _upright(grey, mark)
        seen = _sighted(detector, filters, searches_for(detector, among=own), grey, None)
    else:
        flipped = mark.mirrored
    example = from_page(0, grey, box)
    if mark.right:
        check_not_blank(f"the box of {mark.name}", example)
    taken, liking, foveated_crop = (
        {},
        {},
        foveated_crops_of(grey, box[None], np.array([flipped]))[0],
    )
    for label in members:
        shape = detector.classes[label]
        on = seen.get(label, _nothing(shape))
        on = on.only(ious(on.xyxy, box[None])[:, 0] > ON)
        odds = odds_of(shape, on, detector.ranges.scales)
        on = on.only(np.argsort(-odds, kind="stable")[:KEPT_ON_A_MARK])
        liking[label] = odds.max(initial=-np.inf), -oddness(shape.proportions, box[None])[0]
        where, exemplar = place.astype(np.float32), exemplar_of(example)
        candidates = on.features, on.strength, on.xyxy.astype(np.float32)
        taken[label] = (
            StoredMark(mark.right, digest, where, exemplar, *candidates, foveated_crop),
        )
    best = max(members, key=liking.__getitem__)
    return {best: taken[best]} if mark.right else taken


def _upright(grey: Grey, mark: Mark) -> tuple[Grey, Boxes]:
    """A piece of the image in which the mark is neither turned nor mirrored, and its box there."""
    box = np.array([mark.xyxy])
    sides = box[:, :1:-1] - box[:, 1::-1]
    rim = SURROUNDINGS * np.maximum(sides, math.sqrt(sides.prod()))
    height, width = np.ceil(sides + 2 * rim)[0].astype(int).tolist()
    step = np.exp(-1j * math.radians(mark.angle))
    piece = warped(pyramid_for(grey, 1), centres_of(box)[0], step, (height, width), mark.mirrored)
    return as_grey(piece), boxes_about(np.array([complex(width, height) / 2]), sides)[0]


def _sighted(
    detector: Detector, filters: Filters, searches: list[Search], grey: Grey, near: Boxes | None
) -> dict[int, Sightings]:
    pyramid = Pyramid(grey, max((search.pyramid_level for search in searches), default=0))

    def run(tile: Tile) -> list[tuple[int, Sightings]]:
        proposals = propose(filters, detector.templates, pyramid, tile)
        found = []
        for label, rows, xyxy, features in verified(detector, pyramid, tile, proposals):
            blanks = np.zeros(len(rows), np.intp), np.zeros(len(rows))
            found.append((label, Sightings(features, proposals.strength[rows], xyxy, *blanks)))
        return found

    piles: dict[int, list[Sightings]] = {}
    for found in in_parallel(run, list(_tiles(pyramid, searches, near))):
        for label, each in found:
            piles.setdefault(label, []).append(each)
    return {
        label: Sightings(*map(np.concatenate, zip(*pile, strict=True)))
        for label, pile in piles.items()
    }


def _tiles(pyramid: Pyramid, searches: list[Search], near: Boxes | None) -> Iterator[Tile]:
    for tile in (tile for search in searches for tile in tiles(pyramid, search)):
        pyramid_level, top, left, height, width = tile.window
        covered = np.array([[left, top, left + width, top + height]]) * cell_size(pyramid_level)
        if near is None or intersections(covered, near).any():
            yield tile


def _claims(
    detector: Detector, seen: dict[int, Sightings], marks: list[tuple[str, StoredMark]]
) -> list[tuple[str, NDArray[np.float64]]]:
    """The likely objects on an image: a name, and xyxy and log odds. Marks overrule the model."""
    claims = [(name, np.append(m.place, np.inf)) for name, m in marks if m.right]
    for label, each in seen.items():
        shape = detector.classes[label]
        odds = odds_of(shape, each, detector.ranges.scales)
        likely = odds > 0
        for name, mark in marks:
            if name == shape.label:
                likely &= ious(each.xyxy, mark.place[None].astype(float))[:, 0] <= NEAR
        odds, same = odds[likely], np.zeros(likely.sum(), np.int32)
        best, xyxy = one_for_each_object(each.xyxy[likely], same, odds)
        claims += [(shape.label, row) for row in np.column_stack([xyxy, odds[best]])]
    return claims


def _rivalry(xyxy: Boxes, claims: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    table = np.reshape(claims, (-1, 5))
    inside = intersections(xyxy, table[:, :4]) / areas(xyxy)[:, None] > INSIDE
    claimed = inside | (ious(xyxy, table[:, :4]) > RIVALS)
    return np.where(claimed, table[:, 4], -np.inf).max(axis=1, initial=-np.inf)


def _iou(first: NDArray[np.floating], second: NDArray[np.floating]) -> float:
    return float(ious(first[None].astype(float), second[None].astype(float))[0, 0])


def _nothing(shape: ClassModel) -> Sightings:
    features = np.empty((0, shape.trained.unseen.size), np.int8)
    columns = np.empty(0, np.float32), np.empty((0, 4)), np.empty(0, np.intp), np.empty(0)
    return Sightings(features, *columns)
