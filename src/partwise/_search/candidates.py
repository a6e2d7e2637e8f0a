"""The one table that every stage of detection takes and gives."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._geometry.boxes import (
    Boxes,
    boxes_about,
    centres_of,
    corners_of,
    enclosing,
    extents,
    sides_of,
)
from partwise._geometry.pose import Pose
from partwise._model.scorers import Score
from partwise._search.parses import Forest
from partwise._table import Table


@dataclass(frozen=True, eq=False)
class Candidates(Table):
    """A row for each. A stage returns a new table, and leaves its argument as it was."""

    pose: Pose  # from the middle of its box, at a scale of 1
    sides: NDArray[np.float64]  # (n, 2) the box's height and width in its own frame, in pixels
    fill: NDArray[np.float64]  # (n, 2) the share of `enclosing`'s sides that its shape takes
    label: NDArray[np.int32]  # its class; for a search among parts, its part
    exemplar: NDArray[np.intp]  # the one whose template proposed it, among its class's; or -1
    scores: NDArray[np.float64]  # (n, len(Score)); 0 until a scorer has run
    odds: NDArray[np.float64]  # the log odds of a match, from the scores so far
    forest: NDArray[Any]  # the `Forest` that holds its parse; or None, until it has one
    root: NDArray[np.intp]  # the parse's number there
    features: NDArray[Any]  # what the linear head read, for training; or None
    footprint: NDArray[Any]  # where its ink lies, if it is a copy of an example; or None

    @classmethod
    def of(
        cls,
        pose: Pose,
        sides: NDArray[np.float64],
        label: ArrayLike,
        forest: Forest | None = None,
        *,
        exemplar: ArrayLike = -1,
        strength: ArrayLike = 0,
        odds: ArrayLike = 0,
    ) -> "Candidates":
        """Proposals whose parses are the trees of `forest`, in order."""
        count, scores = len(pose), np.zeros((len(pose), len(Score)))
        scores[:, Score.PROPOSAL] = strength
        return cls(
            pose,
            sides,
            np.ones((count, 2)),
            np.full(count, label, np.int32),
            np.full(count, exemplar, np.intp),
            scores,
            np.full(count, odds, float),
            np.full(count, forest, object),
            np.arange(count),
            np.full(count, None),
            np.full(count, None),
        )

    @classmethod
    def upright(
        cls, xyxy: Boxes, label: ArrayLike, odds: ArrayLike, forest: Forest | None = None
    ) -> "Candidates":
        return cls.of(Pose.of(centres_of(xyxy)), sides_of(xyxy), label, forest, odds=odds)

    @classmethod
    @cache
    def empty(cls) -> "Candidates":
        return cls.upright(np.empty((0, 4)), 0, 0)

    @property
    def xyxy(self) -> Boxes:
        """Each box before it is turned about its centre. It is not clipped to the image."""
        return boxes_about(self.pose.centre, self.sides)

    @property
    def corners(self) -> NDArray[np.float64]:
        return corners_of(self.xyxy, self.pose.angle)

    @property
    def enclosing(self) -> Boxes:
        """The least upright box around each."""
        return self.xyxy if (self.pose.turn == 1).all() else enclosing(self.corners)

    @property
    def bounds(self) -> Boxes:
        """The upright box around each shape, as a person would draw it."""
        bounds = self.enclosing
        if (rows := (self.fill != 1).any(axis=1)).any():
            bounds[rows] = boxes_about(
                self.pose.centre[rows], sides_of(bounds[rows]) * self.fill[rows]
            )
        return bounds

    def rounded(self, roundness: NDArray[np.float64]) -> "Candidates":
        """With the bounds of shapes that are so round."""
        angle, fill = self.pose.angle, np.ones((len(self), 2))
        if (rows := (roundness > 0) & (angle != 0)).any():
            turned = self.sides[rows], angle[rows]
            fill[rows] = extents(*turned, roundness[rows]) / extents(*turned, 0)
        return replace(self, fill=fill)

    def within(self, bounds: Boxes) -> "Candidates":
        """Moved, and grown as far as its angle allows, to have these bounds."""
        growth = sides_of(bounds) / sides_of(self.bounds)
        level = np.cos(np.radians(self.pose.angle))[:, None] ** 2
        moved = self.moved(
            centres_of(bounds), self.sides * growth**level * growth[:, ::-1] ** (1 - level)
        )
        fill = sides_of(bounds) / sides_of(moved.enclosing)
        return replace(moved, fill=np.where(np.isclose(fill, 1), 1, fill))

    @property
    def unparsed(self) -> NDArray[np.bool_]:
        """Whether each has no parse yet. Among scored candidates, those are the screened."""
        return ~self.forest.astype(bool)

    @property
    def size(self) -> NDArray[np.float64]:
        return np.sqrt(self.sides.prod(axis=1))

    def moved(self, centre: NDArray[np.complex128], sides: NDArray[np.float64]) -> "Candidates":
        return replace(self, pose=replace(self.pose, centre=centre), sides=sides)

    def shifted(self, shift: NDArray[np.complex128]) -> "Candidates":
        """With their parses."""
        forest = (
            each.shifted(by) if by and each else each
            for each, by in zip(self.forest, shift.tolist(), strict=True)
        )
        moved = self.moved(self.pose.centre + shift, self.sides)
        return replace(moved, forest=np.fromiter(forest, object, len(self)))

    def scored(self, scorer: Score, values: ArrayLike) -> "Candidates":
        scores = self.scores.copy()
        scores[:, scorer] = values
        return replace(self, scores=scores)

    def compacted(self) -> "Candidates":
        """Holding only these rows' parses, and no features."""
        forest, root = self.forest.copy(), self.root.copy()
        # Forests that differ only in where they lie share their trees.
        trees = np.array([id(each.levels) if each else 0 for each in forest])
        for rows in (np.flatnonzero(trees == each) for each in set(trees.tolist()) - {0}):
            kept, root[rows] = np.unique(root[rows], return_inverse=True)
            levels = forest[rows[0]].only(kept).levels
            fewer = {each: replace(each, levels=levels) for each in set(forest[rows])}
            forest[rows] = [fewer[each] for each in forest[rows]]
        return replace(self, forest=forest, root=root, features=np.full(len(self), None))
