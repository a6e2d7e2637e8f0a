"""From compositions to whole shapes: each is completed, and its instances are sought again."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from partwise._discovery.completion import Completer, Shape
from partwise._discovery.config import MIN_INSTANCES, DiscoveryConfig
from partwise._discovery.deduplication import deduplicated, without_duplicates
from partwise._discovery.figures import Figure
from partwise._discovery.levels import DetectedLevel
from partwise._discovery.matching import Matcher, Places
from partwise._discovery.mosaic import Mosaic
from partwise._model.discovery import BLOCK_LEVELS
from partwise._progress import tracked
from partwise._threads import in_parallel

# A shape keeps one match for this many keypoints. Fewer hold more near misses, and are slower.
KEYPOINTS_PER_MATCH = 20
# But at least this many, so that re-ranking has negatives in a small pile.
MIN_MATCHES = 200
# And at most this many. More reach all instances of a common shape, and are slower.
MAX_MATCHES = 3000
# Shapes coincide above this IoU between rounds. It is high, since they may yet grow apart.
ROUND_DUPLICATE_IOU = 0.7
# The share of its instances that then makes one a duplicate. Higher spends rounds on synonyms.
ROUND_DUPLICATE_SHARE = 0.5
# Orientation variance adds to quality up to this. Lower ranks lone strokes nearer the rest.
MAX_ORIENTATION_VARIANCE = 0.7


def find_shapes(
    mosaic: Mosaic,
    matcher: Matcher,
    levels: list[DetectedLevel],
    keypoint_count: int,
    config: DiscoveryConfig,
) -> list[Shape]:
    """The repeated shapes that no other shape explains, best first."""
    completer = Completer(mosaic, matcher, config)
    matches = int(np.clip(keypoint_count // KEYPOINTS_PER_MATCH, MIN_MATCHES, MAX_MATCHES))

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
        for part, count in enumerate(np.bincount(level.detections.part))
        if count >= MIN_INSTANCES
    ]
    best = ranked(tracked(in_parallel(start, origins), len(origins), "Completing"))
    for number, most in enumerate(config.shapes_per_round, 1):
        seeds = without_duplicates(best, ROUND_DUPLICATE_IOU, ROUND_DUPLICATE_SHARE)[:most]
        shapes = [each for each in in_parallel(completer.completed, seeds) if each]
        candidates = matcher.candidates(list(map(completer.template, shapes)), matches)
        found = in_parallel(refine, zip(shapes, candidates, strict=True))
        best = ranked(chain(*tracked(found, len(shapes), f"Finding instances, round {number}")))
    best = [each for each in best if each.median_similarity >= config.min_similarity]
    best = [each for each in best if each.sides.max() >= config.min_shape_cells]
    if mosaic.is_drawing:
        best = [each for each in best if Figure(mosaic, each).is_drawn]
    return deduplicated(best, completer.template, config)


def _quality(completer: Completer, shape: Shape, images: int) -> float:
    """High if it has many orientations, is frequent, on many images, and unlike its near misses."""
    count = shape.count
    shares = np.bincount(completer.pieces(shape) + 1) / count
    # The effective number of images that it is on, over that of instances scattered at random.
    coverage = 1 / np.square(shares).sum() / (count * images / (count + images - 1))
    variety = min(completer.orientation_variance(shape), MAX_ORIENTATION_VARIANCE)
    quality = shape.separation**4 * variety**1.5 * np.log(count) ** 0.5 * min(1, coverage) ** 0.25
    return float(quality)
