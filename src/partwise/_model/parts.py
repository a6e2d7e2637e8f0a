"""Parts as users write them, and the hierarchy that they make."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._model import joint
from partwise._model.checks import require
from partwise._model.hierarchy import (
    CARRIER,
    MAX_NATS,
    MAX_OFFSET,
    MAX_REACH,
    Alternative,
    Hierarchy,
    Level,
    Names,
    level_of,
)

Placed = Sequence[tuple[str, tuple[int, int]]]

# An anchored child may lie this many deviations beyond its parent's cell. More is slower.
DEVIATIONS = 3
MAX_SPREAD = MAX_REACH / DEVIATIONS
MAX_CHILDREN = 256


@dataclass(frozen=True)
class Part:
    """A composition of parts from the level below. Parts of one name are a mixture.

    Attributes:
        name: What parents, parses and detections call it.
        children: Each child's name and its mean offset (x, y), in steps of the children's lattice.
        spread: The deviation of each child from its offset, in the same steps: one number, or
            (x, y).
        joint: Use the paper's relation, in which the part lies at the rounded mean of its children
            and only their relative places are scored. Otherwise each child is anchored to the
            middle of the part's own cell, which is much faster.
        least: How many of the children must be visible. By default, all.
        miss: The cost of each hidden child, in nats: the log odds against its being hidden.
        weight: Its share of the mixture, against the other parts of its name.
        direct: Leaves that the part shows itself, at any level: each one's name and its offset
            (x, y), in cells from the middle of the part's cell. They neither move nor hide.
    """

    name: str
    children: Placed
    _: KW_ONLY
    spread: float | tuple[float, float] = 0.5
    joint: bool = False
    least: int | None = None
    miss: float = 2.0
    weight: float = 1.0
    direct: Placed = ()


def assemble(
    leaves: Sequence[str], parts: Sequence[Part], strides: Sequence[tuple[int, int]]
) -> tuple[Hierarchy, Names]:
    """`strides` are (y, x), of each level above the leaves; the last serves for the rest."""
    mixtures: dict[str, list[Part]] = {}
    for part in parts:
        require(isinstance(part, Part), f"{part!r} is not a Part")
        try:
            _check(part, leaves)
        except PartwiseError as error:
            raise PartwiseError(f"part {part.name!r}: {error}") from None
        mixtures.setdefault(part.name, []).append(part)
    require(len(mixtures) > 0, "a model needs at least one part")
    heights = dict.fromkeys(leaves, 0)
    for name in mixtures:
        _find_height(name, mixtures, heights, ())

    top = max(heights.values())
    require(len(strides) <= top, f"there are {len(strides)} strides for {top} levels")
    builder = _Builder([*strides] + [strides[-1]] * (top - len(strides)))
    for name, height in heights.items():
        builder.numbers[height][name] = len(builder.numbers[height])
    for height in range(1, top + 1):
        builder.add_level(height, [mixtures[name] for name in builder.numbers[height]])
    return builder.finished()


def _check(part: Part, leaves: Sequence[str]) -> None:
    require(isinstance(part.name, str) and part.name != CARRIER, "its name is empty, or not text")
    require(part.name not in leaves, "a leaf has that name too")
    count = len(_offsets(part.children))
    require(0 < count <= MAX_CHILDREN, f"it has {count} children, not 1 to {MAX_CHILDREN}")
    _offsets(part.direct)
    for name, _ in part.direct:
        require(name in leaves, f"its direct evidence {name!r} is not a leaf")
    spreads = part.spread if isinstance(part.spread, Sequence) else (part.spread,) * 2
    require(
        len(spreads) == 2 and all(isinstance(s, Real) and 0 < s <= MAX_SPREAD for s in spreads),
        f"its spread must be above zero and at most {MAX_SPREAD:.0f}, not {part.spread!r}",
    )
    require(
        part.least is None or (isinstance(part.least, Integral) and 1 <= part.least <= count),
        f"least must be from 1 to its {count} children, not {part.least!r}",
    )
    for name, most in (("miss", MAX_NATS / 10), ("weight", 1e9)):
        value = getattr(part, name)
        require(
            isinstance(value, Real) and (0 < float(value) <= most or (name, value) == ("miss", 0)),
            f"its {name} must be a positive number up to {most:g}, not {value!r}",
        )


def _offsets(placed: Any) -> NDArray[np.int64]:
    """The validated offsets of a list of (name, (x, y)), as (y, x)."""
    try:
        pairs = np.array([(y, x) for name, (x, y) in placed if name + ""], float).reshape(-1, 2)
        require(len(pairs) == len(placed), "a child has no name")
    except (TypeError, ValueError):
        raise PartwiseError(f"{placed!r} is not a list of (name, (x, y))") from None
    whole = (np.abs(pairs) <= MAX_OFFSET / 2) & (pairs == np.rint(pairs))
    require(whole, f"its offsets must be whole numbers up to {MAX_OFFSET // 2}")
    return pairs.astype(np.int64)


def _find_height(
    name: str, mixtures: dict[str, list[Part]], heights: dict[str, int], above: tuple[str, ...]
) -> int:
    if name not in heights:
        require(name not in above, f"part {name!r} is made of itself")
        below = {}
        for child, _ in (each for part in mixtures[name] for each in part.children):
            known = child in heights or child in mixtures
            require(known, f"part {name!r} has the unknown child {child!r}")
            below[_find_height(child, mixtures, heights, (*above, name))] = child
        low, high = min(below), max(below)
        require(
            low == high,
            f"part {name!r} skips a level: its child {below[high]!r} is of level {high}, and "
            f"{below[low]!r} of level {low}",
        )
        heights[name] = high + 1
    return heights[name]


class _Builder:
    """The dictionaries so far. A carrier's key is its child and its offset."""

    def __init__(self, strides: list[tuple[int, int]]) -> None:
        self.strides, self.steps = strides, np.cumprod([(1, 1), *strides], axis=0)
        self.numbers: list[dict[Any, int]] = [{} for _ in self.steps]
        self.parts: list[list[list[Alternative]]] = [[] for _ in self.steps]
        self.reach = [0 for _ in self.steps]

    def add_level(self, height: int, mixtures: list[list[Part]]) -> None:
        spreads = [np.max(part.spread) for each in mixtures for part in each if not part.joint]
        self.reach[height] = math.ceil(DEVIATIONS * max(spreads, default=0))
        for mixture in mixtures:
            total = sum(part.weight for part in mixture)
            try:
                made = [self._alternatives(height, part, part.weight / total) for part in mixture]
            except PartwiseError as error:
                raise PartwiseError(f"part {mixture[0].name!r}: {error}") from None
            self.parts[height].append([each for some in made for each in some])

    def finished(self) -> tuple[Hierarchy, Names]:
        rows = zip(self.parts[1:], self.strides, self.reach[1:], strict=True)
        levels = tuple(_normalised(level_of(*row)) for row in rows)
        names = ((key if isinstance(key, str) else CARRIER for key in n) for n in self.numbers)
        return Hierarchy(len(self.numbers[0]), levels), tuple(map(tuple, names))

    def _alternatives(self, height: int, part: Part, share: float) -> list[Alternative]:
        count, offsets = len(part.children), _offsets(part.children)
        spread = np.broadcast_to(part.spread, 2)[::-1]
        places, priors = offsets[None], np.zeros(1)
        if part.joint:
            places, priors = joint.configurations(offsets, spread, self.strides[height - 1])
        least = part.least or count
        ways = [math.log(math.comb(count, n)) - n * part.miss for n in range(count - least + 1)]
        priors = priors + math.log(share) - np.logaddexp.reduce(ways)

        child = [self.numbers[height - 1][name] for name, _ in part.children]
        cells = _offsets(part.direct) + (self.steps[height] - 1) // 2
        fixed, rests = np.divmod(cells, self.steps[height - 1])
        for (name, _), rest in zip(part.direct, rests, strict=True):
            child.append(self._carried(name, height - 1, rest))
        own = np.arange(len(child)) < count
        spreads, miss = np.outer(own, spread * (not part.joint)), np.where(own, part.miss, MAX_NATS)
        return [
            Alternative(child, np.vstack([place, fixed]), spreads, prior, least + len(fixed), miss)
            for place, prior in zip(places, priors, strict=True)
        ]

    def _carried(self, leaf: str, height: int, cell: NDArray[np.int64]) -> int:
        """The carrier at `height` that passes up a leaf's evidence, from `cell` within its own."""
        if not height:
            return self.numbers[0][leaf]
        offset, rest = np.divmod(cell, self.steps[height - 1])
        key = self._carried(leaf, height - 1, rest), *offset.tolist()
        if key not in self.numbers[height]:
            self.numbers[height][key] = len(self.parts[height])
            self.parts[height].append([Alternative([key[0]], offset, 0)])
        return self.numbers[height][key]


def _normalised(level: Level) -> Level:
    """With priors that make each anchored child's displacements a distribution."""
    return replace(level, prior=(level.prior - level.freedom).astype(np.float32))
