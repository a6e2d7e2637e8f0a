"""The one driver: every learned class, at every pose, on every device, goes this way.

    for each tile:   screen, or leaf maps -> propose and parse -> outline -> ink -> linear head
                     -> priors -> calibrate -> colour
    for the image:   suppress within classes -> symmetries and neighbours -> angle -> CNN
                     -> backbone -> suppress within classes

A stage passes through the candidates of a class that lacks its scorer. `groups` runs this at each
class's resolution and ranges, and then suppresses across classes.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from partwise._backbone import network
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, enclosing, fits_image
from partwise._geometry.pose import Pose, turn_of
from partwise._model.detector import Detector
from partwise._model.examples import Grey, Picture
from partwise._model.resolution import cell_size
from partwise._model.scorers import Score
from partwise._options import Box
from partwise._pipeline.deepening import best_screened, best_steered
from partwise._pipeline.pictures import planes_of
from partwise._pipeline.region import searched_near
from partwise._pipeline.suppression import inked_points, within_classes
from partwise._progress import tracked
from partwise._scoring.backbone import BackboneScorer
from partwise._scoring.cnn import CnnScorer
from partwise._scoring.color import ColorScorer
from partwise._scoring.ink import InkScorer, untempered
from partwise._scoring.linear import LinearScorer
from partwise._scoring.outline import OutlineScorer
from partwise._scoring.priors import BoxPriorScorer, PosePriorScorer, truncation
from partwise._scoring.scorer import FeaturePyramid, Scorer
from partwise._scoring.swatches import Planes
from partwise._search.backend import CPU, Backend
from partwise._search.candidates import Candidates
from partwise._search.config import DEFAULT, DetectConfig
from partwise._search.dense import propose_dense
from partwise._search.indexed import IndexedSearch, propose_indexed
from partwise._search.later_parses import later_parses
from partwise._search.planner import plan_searches
from partwise._search.screened import ScreenedSearch, screened
from partwise._search.steered import SteeredSearch, propose_steered
from partwise._search.tiles import Search, Tile, tiles
from partwise._threads import in_parallel

# Matches that one thread takes at a time.
LOT = 128


class Pipeline:
    """A detector, prepared for its ranges. It must have the posed templates that those need."""

    def __init__(self, detector: Detector, config: DetectConfig = DEFAULT) -> None:
        self.detector, self.config = detector, config
        self.searches = plan_searches(detector, config)
        self._outline, self._cnn = OutlineScorer(detector, config), CnnScorer(detector, config)
        self.ink = InkScorer(detector, config)
        roundness = np.array([each.roundness for each in detector.classes])
        self._scorers: tuple[Scorer, ...] = (
            LinearScorer(detector, config),
            lambda _, found: found.rounded(roundness[found.label]),
            BoxPriorScorer(detector),
            truncation,
            PosePriorScorer(detector),
        )
        self._color = ColorScorer(detector, config)
        self._networks: dict[tuple[str, str], list[int]] = {}
        for label, head in enumerate(each.backbone_head for each in detector.classes):
            if head:
                self._networks.setdefault((head.name, head.digest), []).append(label)
        self._inked = np.array([each.ink is not None for each in detector.classes])
        self._tempered = any(each.is_tempered for each in detector.classes)
        self._bias = np.array([each.calibration.bias for each in detector.classes])
        self._weights = np.array([each.calibration.weights for each in detector.classes])

    def search(
        self,
        picture: Picture,
        least_odds: float,
        backend: Backend = CPU,
        region: Box | None = None,
        chained: bool = True,
    ) -> Candidates:
        """One for each object of each class, best first, before classes yield to each other.

        It has all that may end with `least_odds` or more. None of those depends on that.

        With a `region`, those outside it may be missing or wrong, and the caller drops them.
        Unless `chained`, nothing outside it is searched, so those near its border may be too.
        """
        config, planes = self.config.suppression, self.planes(picture)
        image = planes.grey
        # Weaker candidates can still vote on a box, beat a rival, or be raised by the CNN.
        least = min(
            untempered(least_odds) if self._tempered else least_odds,
            self.config.cnn_gate if self._cnn.is_used else 0,
            self.config.backbone.gate if self._networks else 0,
        )

        def likely(tile: Tile) -> Candidates:
            scored = self.scored_in_color(planes, tile, backend)
            kept = scored.odds >= least - config.voting_range
            kept |= self.ink.is_promising(scored) | self.ink.is_seed(scored)
            return scored[kept].compacted()

        def each_of(tiles: list[Tile]) -> Iterable[Candidates]:
            return tracked(in_parallel(likely, tiles), len(tiles), "Searching")

        # The backbone sees the best of a whole image.
        region, chained = (None, True) if self._networks else (region, chained)
        if chained:
            work = tiles_of(image, self.searches)
        else:
            work = tiles_of(image, (each.local for each in self.searches), np.array(region))
        if region is None or not chained:
            searched = each_of(work)
        else:
            searched = searched_near(region, image, work, each_of)
        found = within_classes(Candidates.concatenate([Candidates.empty(), *searched]), config)
        if self.ink.is_used:
            # The others must not be suppressed again, or a rigid class would change their results.
            inked = self._inked[found.label]
            found = Candidates.concatenate([self._completed(planes, found[inked]), found[~inked]])
            found = found[np.argsort(-found.odds, kind="stable")]
        found = self._outline.refine_angles(FeaturePyramid(image), found)
        if self._cnn.is_used:
            found = within_classes(self._cnn(FeaturePyramid(image), found), config)
        for backbone in self._backbones:
            found = within_classes(backbone(planes, found), config)
        forest, root, rows = found.forest.copy(), found.root.copy(), found.unparsed
        if rows.any():
            forest[rows], root[rows] = later_parses(self.detector, image, found[rows]), 0
        return replace(found, forest=forest, root=root)

    @cached_property
    def _backbones(self) -> list[BackboneScorer]:
        """Only a whole search loads them."""
        return [
            BackboneScorer(network(*key), self.detector, labels, self.config.backbone)
            for key, labels in self._networks.items()
        ]

    def planes(self, picture: Picture) -> Planes:
        """As the searches and the scorers read it."""
        return planes_of(picture, _coarsest(self.searches), color=self.detector.sees_color)

    def scored_in_color(self, image: Planes, tile: Tile, backend: Backend = CPU) -> Candidates:
        """One tile's candidates, with the log odds that they have before the CNN."""
        return self._color(image, self.scored(image.grey, tile, backend))

    def scored(self, image: Pyramid, tile: Tile, backend: Backend = CPU) -> Candidates:
        """Likewise by their shape alone."""
        search, config = tile.search, self.config
        if isinstance(search, ScreenedSearch):
            # A peak is about a pixel out, and its pose up to half a step.
            features = FeaturePyramid(image, 2 * cell_size(search.pyramid_level))
            peaks = screened(image, tile, config.screening)
            found = best_screened(peaks, partial(self._fitted, features), config.screening)
        else:
            features, found = self.proposed(image, tile, backend)
            if isinstance(search, SteeredSearch):
                parse = partial(self._calibrated, features)
                found = best_steered(self.detector, image, tile, found, parse, config.steering)
            else:
                found = self._fitted(features, found)
        # Those that are promising are judged once they have their last pose.
        return found[_fits(found, image.shape) | self.ink.is_promising(found)]

    def at_other_quarters(self, image: Pyramid, found: Candidates) -> Candidates:
        """A deformable class's candidates, parsed at the poses that steering may also try."""
        poses = np.indices((4, 1 + self.detector.ranges.mirror)).reshape(2, -1)[:, 1:]
        every = found[np.arange(len(found)).repeat(poses.shape[1])]
        quarters, flipped = np.tile(poses, len(found))
        pose = Pose(
            every.pose.centre, every.pose.turn * 1j**quarters, every.pose.mirrored ^ (flipped > 0)
        )
        return self._calibrated(
            FeaturePyramid(image), Candidates.of(pose, every.sides, every.label)
        )

    def _completed(self, image: Planes, found: Candidates) -> Candidates:
        """With the promising copies at their best angles, and with the copies that crowd them."""
        promising, features = self.ink.is_promising(found), FeaturePyramid(image.grey)
        turning = self.detector.ranges.widest_angle or self.detector.ranges.mirror

        def finished(copies: Candidates) -> Candidates:
            turned = (
                _by_lots(partial(self.ink.best_turned, image.grey), copies) if turning else copies
            )
            turned = self._calibrated(features, turned)
            return self._color(image, turned[_fits(turned, image.grey.shape)])

        known, others = finished(found[promising]), found[~promising]
        seeds = Candidates.concatenate([known, others])
        seeds = seeds[self.ink.is_seed(seeds)]
        for _ in range(self.config.ink.rounds):
            if not len(seeds):
                break
            more = _by_lots(partial(self.ink.neighbours, image.grey, known), seeds)
            more = finished(within_classes(replace(more, odds=more.scores[:, Score.INK])))
            known, seeds = Candidates.concatenate([known, more]), more[more.odds > 0]
        return within_classes(Candidates.concatenate([known, others]), self.config.suppression)

    def _fitted(self, image: FeaturePyramid, proposals: Candidates) -> Candidates:
        return self._calibrated(image, self.ink(image, self._outline(image, proposals)))

    def _calibrated(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        """With the scores that follow from a pose, and the log odds of all."""
        for scorer in self._scorers:
            candidates = scorer(image, candidates)
        label, pose = candidates.label, candidates.pose
        odds = self._bias[label] + (self._weights[label] * candidates.scores).sum(axis=1)
        if not (ranges := self.detector.ranges).rotate:  # a fit may have turned it a little
            pose = Pose.of(pose.centre, turn_of(ranges.nearest_angle(pose.angle)), pose.mirrored)
        return replace(candidates, pose=pose, odds=odds)

    def proposed(
        self, image: Pyramid, tile: Tile, backend: Backend = CPU
    ) -> tuple[FeaturePyramid, Candidates]:
        """Of a tile that is not screened."""
        features = FeaturePyramid(image, cell_size(tile.window.pyramid_level))
        if isinstance(tile.search, IndexedSearch):
            return features, propose_indexed(backend, self.detector, image, tile, self.config)
        if isinstance(tile.search, SteeredSearch):
            return features, propose_steered(image, tile, self.config.steering)
        candidates, maps = propose_dense(backend, self.detector, image, tile)
        return features._replace(maps=maps), candidates


def _fits(found: Candidates, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Whether enough of each is in the image. A copy's margins do not matter."""
    (height, width), centre, reach = shape, found.pose.centre, np.hypot(*found.sides.T) + 1
    x, y = (
        np.minimum(centre.real, width - centre.real),
        np.minimum(centre.imag, height - centre.imag),
    )
    if (fits := np.minimum(x, y) > reach).all():
        return fits
    boxes, copies = found.bounds, np.flatnonzero(found.footprint.astype(bool))
    if len(copies):
        points = inked_points(found[copies]).T
        corners = np.stack([points.real, points.imag], axis=2)
        boxes[copies] = enclosing(corners) + np.array([-1, -1, 1, 1])
    return fits_image(boxes, shape)


def _by_lots(stage: Callable[[Candidates], Candidates], found: Candidates) -> Candidates:
    """Shared between the threads. The lots do not depend on their number."""
    order = np.argsort(found.label, kind="stable")
    lots = [found[order[start : start + LOT]] for start in range(0, len(found), LOT)]
    return Candidates.concatenate([found[:0], *in_parallel(stage, lots)])


def pyramid_for(grey: Grey, searches: Iterable[Search]) -> Pyramid:
    return Pyramid(grey, _coarsest(searches))


def _coarsest(searches: Iterable[Search]) -> int:
    return max((each.coarsest for each in searches), default=0)


def tiles_of(image: Pyramid, searches: Iterable[Search], region: Boxes | None = None) -> list[Tile]:
    return [tile for search in searches for tile in tiles(image, search, region)]
