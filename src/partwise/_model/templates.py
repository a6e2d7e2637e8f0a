"""Templates: the parts of a learned model's top dictionary. A class is a mixture of them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from partwise._interrupts import interruptible
from partwise._model.checks import require, require_array
from partwise._model.hierarchy import MAX_OFFSET, Hierarchy
from partwise._model.patterns import Patterns, in_a_row
from partwise._model.poses import TURNS

MAX_ZOOM = 128


@dataclass(frozen=True, eq=False)
class Templates:
    """A row for each. Lengths are in cells, as (y, x).

    A *trained* template blends an example with its class, and is upright. A *posed* template is
    one exemplar at one pose, and is searched in the confined hierarchy.
    """

    label: NDArray[np.int32]  # its class
    exemplar: NDArray[np.int32]  # the one that it was made from, among its class's
    mirrored: NDArray[np.bool_]
    posed: NDArray[np.bool_]
    turn: NDArray[np.int32]  # if posed: its angle, in steps
    zoom: NDArray[np.int32]  # if posed: the log of its cells to a pixel of its exemplar, in steps
    component: NDArray[np.int32]  # if trained: its aspect-ratio component, among its class's
    sides: NDArray[np.float32]  # of its box, before it is turned
    centre: NDArray[np.float32]  # of its box, from its root
    threshold: NDArray[np.float32]  # evidence above this is proposed
    gain: NDArray[np.float32]  # turns evidence above the threshold into a comparable strength
    baseline: NDArray[np.float32]  # if posed: its evidence where clutter is most like it
    patterns: Patterns  # if posed

    def __post_init__(self) -> None:
        require_array("label", self.label, np.int32, (None,))
        for name in ("exemplar", "turn", "zoom", "component"):
            require_array(name, getattr(self, name), np.int32, (len(self),))
        for name in ("mirrored", "posed"):
            require_array(name, getattr(self, name), np.bool_, (len(self),))
        require((self.turn > -TURNS) & (self.turn < TURNS), "a template's angle is out of range")
        require((self.zoom > -MAX_ZOOM) & (self.zoom < MAX_ZOOM), "a zoom is out of range")
        for name in ("sides", "centre"):
            require_array(name, getattr(self, name), np.float32, (len(self), 2))
            # Margins are read around a trained template's box. A posed one's may be mostly paper.
            read = getattr(self, name)[~self.posed]
            require(np.abs(read) <= MAX_OFFSET, f"{name} is over {MAX_OFFSET}")
        for name in ("threshold", "gain", "baseline"):
            require_array(name, getattr(self, name), np.float32, (len(self),))
        require(self.sides > 0, "a template's side is not positive")
        require(self.gain > 0, "a template's gain is not positive")
        require(len(self.patterns) == len(self), "the counts of templates and patterns differ")
        require((np.diff(self.patterns.first) > 0) == self.posed, "a posed template has no pattern")

    def __len__(self) -> int:
        return len(self.label)

    def only(self, rows: NDArray[np.intp]) -> "Templates":
        columns = {name: column[rows] for name, column in self._columns().items()}
        return Templates(**columns, patterns=self.patterns.only(rows))

    @staticmethod
    def concatenate(tables: Sequence["Templates"]) -> "Templates":
        every = [each._columns() for each in tables]
        columns = {name: np.concatenate([each[name] for each in every]) for name in every[0]}
        return Templates(**columns, patterns=in_a_row([each.patterns for each in tables]))

    def numbers_of(self, keys: NDArray[np.int32]) -> NDArray[np.intp]:
        """The posed template of each (label, exemplar, mirrored, turn, zoom); -1 for none."""
        own = np.column_stack([self.label, self.exemplar, self.mirrored, self.turn, self.zoom])
        rows = np.flatnonzero(self.posed)
        known = dict(zip(map(tuple, own[rows].tolist()), rows.tolist(), strict=True))
        return np.array([known.get(key, -1) for key in map(tuple, keys.tolist())], np.intp)

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name, column in vars(self).items() if name != "patterns"}


class TemplateSet(NamedTuple):
    """Templates, and the hierarchy whose top dictionary they are."""

    hierarchy: Hierarchy
    templates: Templates

    @property
    def made(self) -> "TemplateSet":
        return self

    def only(self, rows: NDArray[np.intp]) -> "TemplateSet":
        *parts, top = self.hierarchy.levels
        hierarchy = replace(self.hierarchy, levels=(*parts, top.only(rows)))
        return TemplateSet(hierarchy, self.templates.only(rows))


class LaterTemplates:
    """A set that is made when it is first read. Screening reads none.

    Its copies in one process are one object, so that pickled results do not each make it again.
    """

    def __init__(
        self, make: Callable[[], TemplateSet] | TemplateSet, token: UUID | None = None
    ) -> None:
        self._set, self._token, self._lock = make, token or uuid4(), threading.Lock()
        _later[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _copied, (self._set, self._token)

    @property
    def made(self) -> TemplateSet:
        return self._set if isinstance(self._set, TemplateSet) else self._make()

    @interruptible
    def _make(self) -> TemplateSet:
        with self._lock:
            if not isinstance(self._set, TemplateSet):
                self._set = self._set()
            return self._set


_later = WeakValueDictionary[UUID, LaterTemplates]()


def _copied(make: Callable[[], TemplateSet] | TemplateSet, token: UUID) -> LaterTemplates:
    return _later.get(token) or LaterTemplates(make, token)
