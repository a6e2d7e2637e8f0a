"""From compositions to classes: those that, once completed, nothing larger or better explains."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._discovery.completion import RIM, Completer, Shape
from partwise._discovery.levels import Storey
from partwise._discovery.matching import Matcher
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.relations import FEWEST
from partwise._progress import tracked
from partwise._threads import in_parallel
from partwise._vectors import kernel

# The shapes that each round of the top-down pass starts with, at most.
ROUNDS = (300, 220, 160, 120, 120)
# The matches that are kept of a shape: one for so many landmarks, within these bounds.
LANDMARKS_A_MATCH, MATCHES = 20, (200, 3000)
HOOK = id
# A part, or a shape, is explained if this share of its instances lie in larger ones. Two shapes are
# one if this share of either's are the other's.
EXPLAINED, SAME = 0.7, 0.5
# Two boxes are one above this intersection over union; one is in another if this share of it is.
OVERLAP, INSIDE = 0.5, 0.7
# A shape's instances have this likeness, and this many times that of the match at four times
# their count. A shape has this many cells on its longer side.
LIKENESS, CONTRAST, SHORTEST = 0.25, 1.25, 4
# A shape on under this share of the images that its count could reach is one hand's. It is the same
# as another if its instances have this share of the likeness that the other's weakest has.
ONE_HAND, AKIN = 0.3, 0.8


class _Rated(NamedTuple):
    shape: Shape
    contrast: float
    reach: float  # the share of the images that it is on, of those that it could be
    merit: float


def find_shapes(mosaic: Mosaic, matcher: Matcher, storeys: list[Storey], landmarks: int) -> list[Shape]:
    """Best first."""
    completer = Completer(mosaic, matcher)
    matches = int(np.clip(landmarks // LANDMARKS_A_MATCH, *MATCHES))

    def start(origin: tuple[int, int]) -> Shape | None:
        storey = storeys[origin[0]]
        sites = storey.sites[origin[1]]
        low, sides = sites.min(axis=0) - 2, np.ptp(sites, axis=0).astype(np.intp) + 5
        places = np.rint(storey.cells(origin[1]) + low).astype(np.intp)
        shape = completer.started(origin, places, sides, int(storey.step.max() // 2 + 1))
        return shape and completer.completed(shape)

    def again(task: tuple[Shape, NDArray[np.intp]]) -> list[Shape]:
        found = completer.rematched(*task)
        grown = map(completer.completed, completer.split(found) if found else [])
        return [each for one in grown if one and (each := completer.rematched(one, one.places, 0))]

    def rated(shapes: Iterable[Shape | None]) -> list[_Rated]:
        some = [_rated(each, completer.pieces(each), len(mosaic.pieces)) for each in shapes if each]
        return sorted(some, key=lambda each: -each.merit)

    origins = [
        (height, part)
        for height, storey in enumerate(storeys)
        for part in np.flatnonzero(np.bincount(storey.seen.part, minlength=1) >= FEWEST).tolist()
        if height >= 2 and storey.explained[part] < EXPLAINED
    ]
    best = rated(tracked(in_parallel(start, origins), len(origins), "Completing"))
    for most in tracked(ROUNDS, len(ROUNDS), "Finding instances"):
        shapes = [each.shape for each in _distinct(best, loosely=False)[:most]]
        candidates = matcher.candidates([completer.template(each) for each in shapes], matches)
        best = rated(chain(*in_parallel(again, zip(shapes, candidates, strict=True))))
        HOOK(best)
    find_shapes.best = best
    return final(best)


def final(best):
    sound = [
        each
        for each in best
        if each.contrast >= CONTRAST
        and each.shape.likeness[each.shape.count // 2] >= LIKENESS
        and each.shape.sides.max() - 2 * RIM >= SHORTEST
    ]
    return _wholes([each.shape for each in _distinct(sound, loosely=True)])


def _rated(shape: Shape, pieces: NDArray[np.int16], images: int) -> _Rated:
    count, likeness = shape.count, shape.likeness
    usual = likeness[count // 2]
    contrast = usual / max(likeness[min(4 * count, len(likeness) - 1)], usual / 3)
    shares = np.bincount(pieces + 1) / count
    reach = 1 / np.square(shares).sum() / (count * images / (count + images - 1))
    merit = np.log(contrast) * np.log(count) * np.sqrt(min(1, reach))
    return _Rated(shape, float(contrast), float(reach), float(merit))


def _distinct(best: list[_Rated], loosely: bool) -> list[_Rated]:
    """Without those whose instances are mostly a better shape's."""
    kept: list[_Rated] = []
    claimed, akin = np.empty((0, 4)), np.empty((0, 4))
    for each in best:
        shape = each.shape
        boxes = shape.boxes[: shape.count]
        others = akin if loosely and each.reach < ONE_HAND else claimed
        if np.mean(_overlaps(boxes, others)[:, 0] > (OVERLAP if loosely else 0.7)) > SAME:
            continue
        kept.append(each)
        near = shape.boxes[shape.likeness >= AKIN * shape.likeness[shape.count - 1]]
        claimed, akin = np.vstack([claimed, boxes]), np.vstack([akin, near]) if loosely else akin
    return kept


def _wholes(shapes: list[Shape]) -> list[Shape]:
    """Without pieces of larger shapes, and then without groups of smaller ones."""
    boxes = [each.boxes[: each.count] for each in shapes]
    area = np.array([np.prod(each.sides - 2 * RIM) for each in shapes])

    def of(chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.vstack([np.empty((0, 4)), *(boxes[n] for n in np.flatnonzero(chosen))])

    kept = np.ones(len(shapes), bool)
    for n in np.argsort(-area, kind="stable"):
        kept[n] = np.mean(_overlaps(boxes[n], of(kept & (area > area[n])))[:, 1] > INSIDE) < EXPLAINED
    for n in np.argsort(-area, kind="stable"):
        members = of(kept & (area < area[n]) & (area > area[n] / 8))
        kept[n] &= np.mean(_overlaps(boxes[n], members)[:, 2] > 0.6) < SAME
    return [shapes[n] for n in np.flatnonzero(kept)]


@kernel
def _overlaps(boxes: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each box: its most IoU, the most of it that one other has, and the sum of what those
    inside it have."""
    out = np.zeros((len(boxes), 3))
    if not len(others):
        return out
    others = others[np.argsort(others[:, 0])]
    tallest, tops = (others[:, 2] - others[:, 0]).max(), others[:, 0].copy()
    for n, (top, left, bottom, right) in enumerate(boxes):
        area = (bottom - top) * (right - left)
        for other in others[np.searchsorted(tops, top - tallest) : np.searchsorted(tops, bottom)]:
            across = max(0.0, min(right, other[3]) - max(left, other[1]))
            shared = across * max(0.0, min(bottom, other[2]) - max(top, other[0]))
            theirs = (other[2] - other[0]) * (other[3] - other[1])
            out[n, 0] = max(out[n, 0], shared / (area + theirs - shared))
            out[n, 1] = max(out[n, 1], shared / area)
            out[n, 2] += (shared > INSIDE * theirs) * shared / area
    return out
