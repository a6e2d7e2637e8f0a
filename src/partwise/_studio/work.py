"""What a user makes in the studio, as immutable items; and the matches that searches find.

These are the project file's schema. A change to them is a new version, with a migration.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct

import partwise

# Matches are kept down to this confidence, so a threshold can be lowered to it without a search.
FLOOR = 0.05

Coordinate = Annotated[float, Meta(ge=-1e7, le=1e7)]
Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]  # left, top, right, bottom
Point = tuple[Coordinate, Coordinate]
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Color = Annotated[str, Meta(pattern="^#[0-9a-f]{6}$")]
Threshold = Annotated[float, Meta(ge=FLOOR, le=1)]


class Place(NamedTuple):
    """A page of the project."""

    drawing: int
    page: int  # from 1


class Match(Struct, frozen=True):
    """A `partwise.Detection` without its class and its parse, and with its tag."""

    corners: tuple[Point, Point, Point, Point]
    confidence: Annotated[float, Meta(ge=0, le=1)] = 0.0  # 0 for what no search found
    angle: Annotated[float, Meta(ge=-180, le=180)] = 0.0
    scale: float = 1.0
    mirrored: bool = False
    tag: str = ""

    @classmethod
    def of(cls, found: partwise.Detection, tag: str) -> "Match":
        a, b, c, d = ((round(x, 2), round(y, 2)) for x, y in found.corners)
        pose = round(found.angle, 2), round(found.scale, 3), found.mirrored
        return cls((a, b, c, d), found.confidence, *pose, tag)

    @classmethod
    def upright(cls, box: Box, tag: str) -> "Match":
        left, top, right, bottom = box
        return cls(((left, top), (right, top), (right, bottom), (left, bottom)), tag=tag)

    @property
    def box(self) -> Box:
        xs, ys = zip(*self.corners, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    @property
    def centre(self) -> Point:
        (left, top), _, (right, bottom), _ = self.corners
        return (left + right) / 2, (top + bottom) / 2

    def moved(self, x: float, y: float) -> "Match":
        a, b, c, d = ((round(x + each[0], 2), round(y + each[1], 2)) for each in self.corners)
        return msgspec.structs.replace(self, corners=(a, b, c, d))

    def covers(self, point: Point) -> bool:
        first, second, _, last = (complex(*each) for each in self.corners)
        offset = complex(*point) - first
        return all(
            side and 0 <= (offset / side).real <= 1 for side in (second - first, last - first)
        )

    def detection(self, label: str) -> partwise.Detection:
        pose = self.angle, self.scale, self.mirrored, self.corners
        return partwise.Detection(label, self.box, self.confidence, *pose)


class Switches(Struct, frozen=True):
    """How a class's instances may differ from its examples."""

    angle: Literal["upright", "quarter", "any"] = "any"
    mirror: bool = True
    size: Literal["same", "any"] = "same"
    color: bool = False  # whether it must be the same


class Source(Struct, frozen=True):
    """A class of a saved model, which the project holds."""

    file: str  # its digest
    label: str
    switches: Switches  # the nearest to its own ranges, which hold until these are changed


class _Item(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    id: int


class Drawing(_Item, frozen=True):
    """A file that the user opened. A closed one is not counted, but what it taught holds."""

    name: str
    paths: tuple[str, ...]  # relative to the project, and absolute; quoted as in a URL
    digest: str  # of its bytes
    pages: int
    closed: bool = False
    demo: bool = False  # it is closed as soon as another is opened


class SymbolClass(_Item, frozen=True):
    name: Name
    color: Color
    threshold: Threshold = 0.5
    switches: Switches = Switches()
    source: Source | None = None
    backbone: str | None = None  # its pretrained network: a name on the hub, or a folder


class Stroke(Struct, frozen=True):
    """One drag of the eraser, in the page's pixels."""

    width: Annotated[float, Meta(gt=0, le=1e5)]
    points: Annotated[tuple[Point, ...], Meta(min_length=1)]


class Example(_Item, frozen=True):
    class_id: int
    place: Place
    match: Match  # upright
    # A PNG of the box and its surroundings among the project's files, and where on the page it is.
    # So the class outlasts its drawing.
    patch: str
    corner: Point
    erased: tuple[Stroke, ...] = ()


class Mark(_Item, frozen=True):
    """The user's word on a match. It keeps its own box, so no later search can move or lose it."""

    class_id: int
    place: Place
    match: Match
    right: bool
    teaches: bool  # whether its class learns from it


class Region(_Item, frozen=True):
    """Where a page has regions that are included, only those count."""

    drawing: int
    page: int | None  # None for every page
    box: Box
    included: bool


Item = Drawing | SymbolClass | Example | Mark | Region
Changes = Mapping[int, Item | None]  # by id; None deletes
Kind = TypeVar("Kind", bound=Item)


class Search(Struct, frozen=True):
    """What one class found on one page."""

    version: str  # of the class, as of the last search of the whole page
    matches: tuple[Match, ...]


class Syllabus(NamedTuple):
    """All that a class's model is made from."""

    shape: SymbolClass
    examples: list[Example]
    lessons: list[Example | Mark]  # what a model can take by `correct`, in order
    base: str  # a digest of all but the lessons
    version: str  # and of those too


class Orphaned(Exception):
    """An example or a mark has no class."""


class Work:
    """The items at one moment. It is never changed, so any thread may keep it."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.items = {each.id: each for each in sorted(items, key=lambda each: each.id)}
        self.drawings = {each.id: each for each in self._all(Drawing)}
        self.classes = {each.id: each for each in self._all(SymbolClass)}
        self.examples, self.marks = self._all(Example), self._all(Mark)
        self.regions = self._all(Region)
        if lost := {e.class_id for each in (self.examples, self.marks) for e in each} - {
            *self.classes
        }:
            raise Orphaned(f"its symbol {min(lost)} is missing")
        self.placed: dict[Place, list[Example | Mark]] = {}  # the oldest first
        for each in self.items.values():
            if isinstance(each, Example | Mark):
                self.placed.setdefault(each.place, []).append(each)
        examples: dict[int, list[Example]] = {each: [] for each in self.classes}
        marks: dict[int, list[Mark]] = {each: [] for each in self.classes}
        for example in self.examples:
            examples[example.class_id].append(example)
        for mark in self.marks:
            marks[mark.class_id] += [mark] * mark.teaches
        self.syllabi = {n: _syllabus(c, examples[n], marks[n]) for n, c in self.classes.items()}

    def changed(self, changes: Changes) -> "Work":
        return Work(each for each in {**self.items, **changes}.values() if each is not None)

    def get(self, kind: type[Kind], id: int) -> Kind:
        """Raises `PartwiseError` if another tab has deleted it."""
        if not isinstance(item := self.items.get(id), kind):
            noun = "symbol" if kind is SymbolClass else kind.__name__.lower()
            raise partwise.PartwiseError(f"that {noun} is no longer in the project")
        return item

    def ids_of(self, class_id: int) -> list[int]:
        """Of the class, its examples and its marks."""
        placed: list[Example | Mark] = [*self.examples, *self.marks]
        return [class_id, *(each.id for each in placed if each.class_id == class_id)]

    def places(self) -> list[Place]:
        """The pages that are counted."""
        drawings = (each for each in self.drawings.values() if not each.closed)
        return [Place(each.id, n) for each in drawings for n in range(1, each.pages + 1)]

    def regions_of(self, place: Place) -> list[Region]:
        own = (each for each in self.regions if each.drawing == place.drawing)
        return [each for each in own if each.page in (None, place.page)]

    def _all(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.items.values() if isinstance(each, kind)]


def _syllabus(shape: SymbolClass, examples: list[Example], marks: list[Mark]) -> Syllabus:
    lessons: list[Example | Mark] = [*marks]
    if shape.backbone:
        # Learning afresh takes minutes, so a further example is a lesson, unless it is part erased.
        lessons = sorted([*marks, *(e for e in examples if not e.erased)], key=lambda e: e.id)
        erased = [each for each in examples if each.erased]
        base = _digest([shape.source, shape.switches, erased, shape.backbone])
    else:
        base = _digest([shape.source, shape.switches, examples])
    return Syllabus(shape, examples, lessons, base, _digest([base, [each.id for each in lessons]]))


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
