"""From compositions to whole shapes: each is completed, and its instances are sought again."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from partwise._discovery.completion import Completer, Shape
from partwise._discovery.deduplication import deduplicated, without_duplicates
from partwise._discovery.levels import DetectedLevel
from partwise._discovery.matching import Matcher, Places
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.relations import MIN_INSTANCES
from partwise._model.discovery import BLOCK_LEVELS
from partwise._progress import tracked
from partwise._threads import in_parallel

# The shapes that each round of the top-down pass starts with, at most.
ROUNDS = (450, 140, 90)
# The matches that are kept of a shape: one for so many landmarks, within these bounds.
KEYPOINTS_PER_MATCH, MATCHES = 20, (200, 3000)
# A shape's instances have this likeness to their mean, as chance texture does not.
LIKENESS = 0.25
# Cells on a template's longer side. Anything shorter is a speck, or one block.
SHORTEST = 10
# Intricacy beyond this earns no more merit. It is there to put lone strokes last.
MAX_ORIENTATION_VARIANCE = 0.7


def find_shapes(
    mosaic: Mosaic, matcher: Matcher, levels: list[DetectedLevel], keypoint_count: int
) -> list[Shape]:
    """Those that nothing larger explains, best first."""
    completer = Completer(mosaic, matcher)
    matches = int(np.clip(keypoint_count // KEYPOINTS_PER_MATCH, *MATCHES))

    def start(origin: tuple[int, int]) -> Shape | None:
        level = levels[origin[0]]
        sites = level.sites[origin[1]]
        low, sides = sites.min(axis=0) - 2, np.ptp(sites, axis=0).astype(np.intp) + 5
        places = np.rint(level.cells(origin[1]) + low).astype(np.intp)
        return completer.initial_shape(origin, places, sides, int(level.step.max() // 2 + 1))

    def refine(task: tuple[Shape, Places]) -> list[Shape]:
        found = completer.rematched(*task)
        clusters = completer.split(completer.reranked(found)) if found else []
        return list(map(completer.with_copies, clusters))

    def ranked(shapes: Iterable[Shape | None]) -> list[Shape]:
        some = [each for each in shapes if each]
        return sorted(some, key=lambda each: -_quality(completer, each, len(mosaic.pieces)))

    origins = [
        (height, part)
        for height, level in enumerate(levels[BLOCK_LEVELS:], BLOCK_LEVELS)
        for part in np.flatnonzero(
            np.bincount(level.detections.part, minlength=1) >= MIN_INSTANCES
        ).tolist()
    ]
    best = ranked(tracked(in_parallel(start, origins), len(origins), "Completing"))
    for number, most in enumerate(ROUNDS, 1):
        shapes = [
            each
            for each in in_parallel(completer.completed, without_duplicates(best)[:most])
            if each
        ]
        candidates = matcher.candidates(list(map(completer.template, shapes)), matches)
        found = in_parallel(refine, zip(shapes, candidates, strict=True))
        best = ranked(chain(*tracked(found, len(shapes), f"Finding instances, round {number}")))
    accepted = [
        each for each in best if each.median_similarity >= LIKENESS and each.sides.max() >= SHORTEST
    ]
    return deduplicated(accepted, completer.template)


def _quality(completer: Completer, shape: Shape, images: int) -> float:
    """High if it is intricate, frequent, on many images, and unlike its near misses."""
    count = shape.count
    shares = np.bincount(completer.pieces(shape) + 1) / count
    # The share of the images that it is on, of those that so many instances could be.
    coverage = 1 / np.square(shares).sum() / (count * images / (count + images - 1))
    orientation_variance = min(completer.orientation_variance(shape), MAX_ORIENTATION_VARIANCE)
    return float(
        shape.separation**4
        * orientation_variance**1.5
        * np.log(count) ** 0.5
        * min(1, coverage) ** 0.25
    )
