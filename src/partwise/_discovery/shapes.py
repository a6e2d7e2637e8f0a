"""From compositions to whole shapes: each is completed, and its instances are sought again."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from partwise._discovery.completion import Completer, Shape
from partwise._discovery.levels import Storey
from partwise._discovery.matching import Matcher, Places
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.relations import FEWEST
from partwise._discovery.sifting import distinct, unexplained
from partwise._model.discovery import BLOCK_LEVELS
from partwise._progress import tracked
from partwise._threads import in_parallel

# The shapes that each round of the top-down pass starts with, at most.
ROUNDS = (450, 140, 90)
# The matches that are kept of a shape: one for so many landmarks, within these bounds.
LANDMARKS_A_MATCH, MATCHES = 20, (200, 3000)
# A shape's instances have this likeness to their mean, as chance texture does not.
LIKENESS = 0.25
# Cells on a template's longer side. Anything shorter is a speck, or one block.
SHORTEST = 10
# Intricacy beyond this earns no more merit. It is there to put lone strokes last.
INTRICATE = 0.7


def find_shapes(
    mosaic: Mosaic, matcher: Matcher, storeys: list[Storey], landmarks: int
) -> list[Shape]:
    """Those that nothing larger explains, best first."""
    completer = Completer(mosaic, matcher)
    matches = int(np.clip(landmarks // LANDMARKS_A_MATCH, *MATCHES))

    def start(origin: tuple[int, int]) -> Shape | None:
        storey = storeys[origin[0]]
        sites = storey.sites[origin[1]]
        low, sides = sites.min(axis=0) - 2, np.ptp(sites, axis=0).astype(np.intp) + 5
        places = np.rint(storey.cells(origin[1]) + low).astype(np.intp)
        return completer.started(origin, places, sides, int(storey.step.max() // 2 + 1))

    def again(task: tuple[Shape, Places]) -> list[Shape]:
        found = completer.rematched(*task)
        kinds = completer.split(completer.sharpened(found)) if found else []
        return list(map(completer.with_copies, kinds))

    def ranked(shapes: Iterable[Shape | None]) -> list[Shape]:
        some = [each for each in shapes if each]
        return sorted(some, key=lambda each: -_merit(completer, each, len(mosaic.pieces)))

    origins = [
        (height, part)
        for height, storey in enumerate(storeys[BLOCK_LEVELS:], BLOCK_LEVELS)
        for part in np.flatnonzero(np.bincount(storey.seen.part, minlength=1) >= FEWEST).tolist()
    ]
    best = ranked(tracked(in_parallel(start, origins), len(origins), "Completing"))
    for number, most in enumerate(ROUNDS, 1):
        shapes = [each for each in in_parallel(completer.completed, distinct(best)[:most]) if each]
        candidates = matcher.candidates(list(map(completer.template, shapes)), matches)
        found = in_parallel(again, zip(shapes, candidates, strict=True))
        best = ranked(chain(*tracked(found, len(shapes), f"Finding instances, round {number}")))
    sound = [
        each for each in best if each.usual_likeness >= LIKENESS and each.sides.max() >= SHORTEST
    ]
    return unexplained(sound, completer.template)


def _merit(completer: Completer, shape: Shape, images: int) -> float:
    """High if it is intricate, frequent, on many images, and unlike its near misses."""
    count = shape.count
    shares = np.bincount(completer.pieces(shape) + 1) / count
    # The share of the images that it is on, of those that so many instances could be.
    reach = 1 / np.square(shares).sum() / (count * images / (count + images - 1))
    intricacy = min(completer.intricacy(shape), INTRICATE)
    return float(
        shape.separation**4 * intricacy**1.5 * np.log(count) ** 0.5 * min(1, reach) ** 0.25
    )
