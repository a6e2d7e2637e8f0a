"""Everything that learning produces: leaves, shared parts, objects and their classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.cnn import Cnn, Head
from partwise._model.discovery import BLOCK_LEVELS, Census, Discovery
from partwise._model.edges import Edges
from partwise._model.exemplars import Exemplar
from partwise._model.hierarchy import MAX_OFFSET, Hierarchy
from partwise._model.leaves import Leaves
from partwise._model.marks import StoredMark
from partwise._model.patterns import PITCH, STEP, Patterns
from partwise._model.poses import TURNS, Ranges
from partwise._model.resolution import COARSEST_PYRAMID_LEVEL, FINEST_PYRAMID_LEVEL, Resolution

# The range of sizes, in pixels, that a class may have or be searched at.
MIN_SIZE, MAX_SIZE = 1.0, 1e5
MAX_ZOOM = 128
# Rows of `LinearHead.weights`: the score, then the corrections to a box.
SCORE, CORRECTIONS = slice(0, 1), slice(1, 5)
MAX_BINS = 16


@dataclass(frozen=True, eq=False)
class LinearHead:
    """Linear functions of the leaves' evidence, rectified and max-pooled in a grid over a box.

    The score, plus `trust` times the proposal's strength, is the log odds of a match. The
    corrections move the box's centre (y, x) in units of its sides, and scale its (height, width)
    by their exponentials.

    An object may be partly covered. So of all the *strips* across the grid's longer side, the one
    that falls furthest short of `unseen` has the share `occlusion_compensation` of its shortfall given back.
    """

    context: float  # the grid reaches this share of the box's sides beyond it
    trust: float
    weights: NDArray[np.float32]  # (5, rows, columns, leaves)
    bias: NDArray[np.float32]  # (5,)
    unseen: NDArray[np.int8]  # (rows, columns, leaves) stands in for bins outside the image
    occlusion_compensation: float = 0.0

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.float32, (5, None, None, None))
        require_array("bias", self.bias, np.float32, (5,))
        require_array("unseen", self.unseen, np.int8, self.weights.shape[1:])
        require(self.weights.size > 0, "a verifier has no weights")
        require(max(self.unseen.shape[:2]) <= MAX_BINS, f"a grid is over {MAX_BINS} bins long")
        require(
            0 <= self.occlusion_compensation <= 1,
            f"compensation {self.occlusion_compensation} is not from 0 to 1",
        )
        require(0 <= self.context <= 1, f"context {self.context} is not from 0 to 1")
        require(0 <= self.trust < np.inf, f"trust {self.trust} is out of range")

    @property
    def strip(self) -> int:
        """The width of a strip, in bins: about a third of the longer side."""
        return (max(self.unseen.shape[:2]) + 2) // 3


@dataclass(frozen=True, eq=False)
class BoxPrior:
    """What a class's boxes are like: the log of their size, and of their height over their width.

    Each has a Student's t distribution, whose long tails let a good match outweigh an odd box.
    """

    mean: NDArray[np.float32]  # (2,)
    deviation: NDArray[np.float32]  # (2,)
    trust: float  # the weight of their log likelihood beside the linear head's score

    def __post_init__(self) -> None:
        require_array("mean", self.mean, np.float32, (2,))
        require_array("deviation", self.deviation, np.float32, (2,))
        require(self.deviation > 0, "a deviation of a class's proportions is not positive")
        require(0 <= self.trust < np.inf, f"trust {self.trust} is out of range")


@dataclass(frozen=True, eq=False)
class ClassModel:
    """Sizes are in pixels, and are the geometric mean of a box's sides."""

    label: str
    smallest: float
    median: float
    largest: float
    photographic: bool  # whether its examples are photographs, and not drawings on plain paper
    proportions: BoxPrior
    linear_head: LinearHead | None  # None if it has variants and no trained objects
    exemplars: tuple[Exemplar, ...]
    pyramid_level: int  # of its variants, at its examples' usual size
    census: Census | None = None  # if it was discovered
    marks: tuple[StoredMark, ...] = ()  # if it was corrected
    head: Head | None = None  # if it is inspected

    def __post_init__(self) -> None:
        require(isinstance(self.label, str), f"label {self.label!r} is not text")
        require(len(self.exemplars) > 0, f"class {self.label!r} has no examples")
        require(
            FINEST_PYRAMID_LEVEL <= self.pyramid_level <= COARSEST_PYRAMID_LEVEL,
            f"pyramid level {self.pyramid_level} is out of range",
        )
        require(
            MIN_SIZE <= self.smallest <= self.median <= self.largest <= MAX_SIZE,
            f"the sizes of class {self.label!r} are out of order or range",
        )
        depth = self.linear_head.unseen.size if self.linear_head else None
        fitting = [each.features.shape[1] == depth for each in self.marks]
        require(fitting, f"a mark of class {self.label!r} is for another verifier")

    @property
    def resolution(self) -> Resolution:
        return Resolution(self.median, self.photographic)

    @cached_property
    def length(self) -> float:
        return length_of(self.exemplars)

    @property
    def trained(self) -> LinearHead:
        assert self.linear_head is not None
        return self.linear_head

    @property
    def is_lone_drawing(self) -> bool:
        return len(self.exemplars) == 1 and not self.photographic

    def is_outlined(self, ranges: Ranges) -> bool:
        """Whether its examples' outlines verify it, and not its linear head."""
        return self.linear_head is None or (self.is_lone_drawing and ranges.rotate > 0)


def length_of(exemplars: Sequence[Exemplar]) -> float:
    """The usual longer side, in pixels."""
    lengths = sorted(float(each.full_sides.max()) for each in exemplars)
    return lengths[len(lengths) // 2]


@dataclass(frozen=True, eq=False)
class Templates:
    """What goes with each part of the top dictionary. Lengths are in cells, as (y, x).

    A *trained* object blends an example with its class, and is upright. A *variant* is one example
    at one pose, and is searched in the confined hierarchy.
    """

    label: NDArray[np.int32]  # its class
    exemplar: NDArray[np.int32]  # the example that it was learned from, among its class's
    mirrored: NDArray[np.bool_]
    posed: NDArray[np.bool_]  # whether it is a variant
    turn: NDArray[np.int32]  # a variant's angle, in steps
    # The log of a variant's cells to a pixel of its example, in steps; a trained object's band.
    zoom: NDArray[np.int32]
    sides: NDArray[np.float32]  # of its box, before it is turned
    centre: NDArray[np.float32]  # of its box, from its root
    threshold: NDArray[np.float32]  # evidence above this is proposed
    gain: NDArray[np.float32]  # turns evidence above the floor into a comparable strength
    baseline: NDArray[np.float32]  # a variant's evidence where clutter is most like it
    patterns: Patterns

    def __post_init__(self) -> None:
        require_array("label", self.label, np.int32, (None,))
        for name in ("exemplar", "turn", "zoom"):
            require_array(name, getattr(self, name), np.int32, (len(self),))
        for name in ("mirrored", "posed"):
            require_array(name, getattr(self, name), np.bool_, (len(self),))
        require((self.turn > -TURNS) & (self.turn < TURNS), "a variant's angle is out of range")
        require((self.zoom > -MAX_ZOOM) & (self.zoom < MAX_ZOOM), "a zoom is out of range")
        for name in ("sides", "centre"):
            require_array(name, getattr(self, name), np.float32, (len(self), 2))
            require(np.abs(getattr(self, name)) <= MAX_OFFSET, f"{name} is over {MAX_OFFSET}")
        for name in ("threshold", "gain", "baseline"):
            require_array(name, getattr(self, name), np.float32, (len(self),))
        require(self.sides > 0, "an object's side is not positive")
        require(self.gain > 0, "an object's gain is not positive")
        require(len(self.patterns) == len(self), "the counts of objects and patterns differ")
        require((np.diff(self.patterns.first) > 0) == self.posed, "a variant has no pattern")

    def __len__(self) -> int:
        return len(self.label)

    def numbers_of(self, keys: NDArray[np.int32]) -> NDArray[np.intp]:
        """The variant with each label, exemplar, mirrored, turn and zoom; -1 if there is none."""
        own = np.column_stack([self.label, self.exemplar, self.mirrored, self.turn, self.zoom])
        rows = np.flatnonzero(self.posed)
        known = dict(zip(map(tuple, own[rows].tolist()), rows.tolist(), strict=True))
        return np.array([known.get(key, -1) for key in map(tuple, keys.tolist())], np.intp)


@dataclass(frozen=True, eq=False)
class Detector:
    leaves: Leaves | Edges
    hierarchy: Hierarchy
    templates: Templates
    classes: tuple[ClassModel, ...]
    ranges: Ranges  # searched by default
    discovery: Discovery | None = None  # its blocks are the first of the hierarchy's
    cnns: tuple[Cnn, ...] = ()

    def __post_init__(self) -> None:
        require(len(self.leaves) == self.hierarchy.leaves, "the counts of leaves differ")
        require(self.hierarchy.fits(np.int16, 128), "an object has too many leaves")
        require(len(self.templates) == self.hierarchy.sizes[-1], "the counts of objects differ")
        require(
            np.array_equal(np.unique(self.templates.label), np.arange(len(self.classes))),
            "objects and classes do not match",
        )
        self._check_discovery()
        self._check_heads()
        if self.templates.posed.any():
            self._check_variants()
        require(np.diff(self.templates.label) >= 0, "objects are not in the order of their classes")
        linear_heads = {
            n: each.linear_head for n, each in enumerate(self.classes) if each.linear_head
        }
        require(
            [each.weights.shape[-1] == len(self.leaves) for each in linear_heads.values()],
            "a verifier is for other leaves",
        )
        templates = self.templates
        for trained in (~templates.posed, ~templates.posed & ~templates.mirrored):
            labels = set(templates.label[trained].tolist())
            require(labels == set(linear_heads), "trained objects and verifiers do not match")
        counts = np.array([len(each.exemplars) for each in self.classes])[self.templates.label]
        exemplar = self.templates.exemplar
        require((exemplar >= 0) & (exemplar < counts), "an object is of an unknown example")

    def _check_discovery(self) -> None:
        sizes = self.discovery.hierarchy.sizes if self.discovery else []
        if sizes:
            own = self.hierarchy.sizes[:-1]
            require(len(own) == BLOCK_LEVELS + 1, "discovered classes are not made of blocks")
            require(np.less_equal(sizes[: len(own)], own), "discovered parts are missing")
        for census in (each.census for each in self.classes if each.census):
            known = census.level < len(sizes) and census.part < sizes[census.level]
            require(known, "a class grew from an unknown part")

    def _check_heads(self) -> None:
        for head in (each.head for each in self.classes if each.head):
            require(0 <= head.cnn < len(self.cnns), "a head has no inspector")
            fits = head.weights.shape[1] == self.cnns[head.cnn].depth
            require(fits, "a head is for another inspector")

    def _check_variants(self) -> None:
        hierarchy, patterns = self.hierarchy, self.templates.patterns
        plain = [len(each.prior) == len(each) and not each.prior.any() for each in hierarchy.levels]
        require(len(plain) > 1 and all(plain), "variants need parts of one alternative")
        require(hierarchy.steps[-1] == STEP, f"variants need roots {STEP} cells apart")
        margins = hierarchy.confined.margins.repeat(np.diff(patterns.first), axis=0)
        require(PITCH * np.abs(patterns.site.astype(int)) <= margins, "a pattern leaves its object")

    @property
    def signed(self) -> bool:
        """Whether dark on light differs from light on dark."""
        return isinstance(self.leaves, Leaves) and self.leaves.signed
