"""Which of a tile's peaks are scored: each class's best, while they yield matches."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from partwise._features.pyramid import Pyramid
from partwise._model.detector import Detector
from partwise._model.scorers import Score
from partwise._pipeline.suppression import best_of_each_object
from partwise._scoring.scorer import groups_of
from partwise._search.candidates import Candidates
from partwise._search.config import ScreeningConfig, SteeringConfig
from partwise._search.screened import Peaks
from partwise._search.steered import SteeredSearch, at_alike_poses, distinct, fanned, windows_of
from partwise._search.tiles import Tile


def best_screened(
    peaks: Sequence[Peaks], scored: Callable[[Candidates], Candidates], config: ScreeningConfig
) -> Candidates:
    """`scored` gives some candidates with their log odds. It takes all the classes at once."""
    every, lots, (further, more) = [Candidates.empty()], [], config.further
    for own in (each for each in peaks if len(each.score)):
        count = further + more * len(own.screen.stencils)
        lots.append((own, slice(own.sure + count), count))
    while lots:
        found = scored(Candidates.concatenate([own.candidates(rows) for own, rows, _ in lots]))
        every.append(found)
        weakest = np.where(found.odds > config.promising, found.scores[:, Score.PROPOSAL], np.inf)
        lots = [
            (own, slice(rows.stop, rows.stop + 2 * count), 2 * count)
            for own, rows, count in lots
            if rows.stop < len(own.score)
            and (weakest[found.label == own.label] <= own.score[rows.stop - count // 2]).any()
        ]
    return Candidates.concatenate(every)


def best_steered(
    detector: Detector,
    image: Pyramid,
    tile: Tile,
    peaks: Candidates,
    parsed: Callable[[Candidates], Candidates],
    config: SteeringConfig,
) -> Candidates:
    """`peaks` are best first. `parsed` gives the candidates at some, with their log odds."""
    search, sides, every = tile.search, dict[int, float](), [Candidates.empty()]
    assert isinstance(search, SteeredSearch)
    for window in windows_of(image, tile):
        for label, *_ in search.levels[window.pyramid_level]:
            sides[label] = sides.get(label, 0) + math.sqrt(window.height * window.width)
    for label, rows in groups_of(peaks.label):
        waiting, found = distinct(peaks[rows]), []
        shape = detector.classes[label]
        count = max(config.fewest, round(sides[label] * config.per_cell[shape.photographic]))
        elongation = float(np.exp(abs(shape.box_prior.mean[1]).clip(0, 9)))
        for first in range(0, len(waiting), count)[: config.rounds]:
            found.append(parsed(fanned(waiting[first : first + count], elongation)))
            if not (found[-1].odds > config.promising).any():
                break
        every.append(own := Candidates.concatenate(found))
        if len(own := own[own.odds > config.doubtful[0]]):
            best = own[best_of_each_object(own)[0]]
            doubtful = best[best.odds < config.doubtful[1]]
            again = at_alike_poses(search.filters[label], doubtful, detector.ranges)
            every += [parsed(again)] if len(again) else []
    return Candidates.concatenate(every)
