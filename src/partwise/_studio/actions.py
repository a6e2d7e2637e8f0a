"""What a page can ask to change. Each action is one step of the history."""

from collections.abc import Callable, Iterator
from colorsys import hls_to_rgb
from itertools import groupby
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace

import partwise
from partwise import PartwiseError
from partwise._studio.boxing import boxed, erased_pixels, patch_around
from partwise._studio.project import Step
from partwise._studio.tally import SAME_PLACE, Entry, same_objects
from partwise._studio.work import (
    Box,
    Color,
    Drawing,
    Example,
    Item,
    Mark,
    Match,
    Name,
    Place,
    Point,
    Region,
    Stroke,
    Switches,
    SymbolClass,
    Threshold,
    Work,
)
from partwise._web import CLASS_COLORS

# A mark teaches only if the confidence was further than this from it. So accepting sure matches
# starts no search.
SURPRISE = 0.1
# Of many marks at once, this many of the most surprising teach. Each takes a fraction of a second.
LESSONS = 12
# The most of an example that may be erased.
MOST_ERASED = 0.97
# A new verdict replaces the marks within this offset, as for SAME_PLACE. It allows for a search
# that has moved the match a little, and spares the copies that crowd it.
SAME_MATCH = 0.15

Maker = Callable[[Work, Iterator[int]], Step]


class Context(NamedTuple):
    """What an action may ask before it is saved. Each can be slow."""

    page: Callable[[Place], partwise.Page]
    match_at: Callable[[int, Place, Point], Match]
    keep_file: Callable[[bytes], str]
    backbone: Callable[[], str]


class _Action(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    def prepared(self, context: Context) -> Maker:
        return self.step

    def step(self, work: Work, ids: Iterator[int]) -> Step:
        raise NotImplementedError


class AddExample(_Action, frozen=True):
    """To the class of that name, which is made if there is none."""

    name: Name
    place: Place
    box: Box

    def prepared(self, context: Context) -> Maker:
        page = context.page(self.place)
        match = boxed(page, self.box)
        patch = patch_around(page, match.box)
        digest = context.keep_file(patch.file)

        def step(work: Work, ids: Iterator[int]) -> Step:
            name = _checked_name(self.name)
            known = _class_called(name, work)
            shape = known or SymbolClass(next(ids), name, unused_color(work))
            example = Example(next(ids), shape.id, self.place, match, digest, patch.corner)
            # The newer word on that object stands.
            target = Target(self.place, Entry(shape.id, match, "example"))
            outdated = dict.fromkeys(_marks_on([target], work, SAME_PLACE))
            title = f"Add an example of {name}" if known else f"Add {name}"
            return Step(title, {shape.id: shape, example.id: example, **outdated})

        return step


class EditClass(_Action, frozen=True):
    id: int
    name: Name | UnsetType = UNSET
    color: Color | UnsetType = UNSET
    threshold: Threshold | UnsetType = UNSET
    switches: Switches | UnsetType = UNSET

    def step(self, work: Work, ids: Iterator[int]) -> Step:
        shape = work.get(SymbolClass, self.id)
        given = {k: v for k, v in asdict(self).items() if v is not UNSET and k != "id"}
        if self.name is not UNSET:
            given["name"] = name = _checked_name(self.name)
            if _class_called(name, work) not in (None, shape):
                raise PartwiseError(f"another symbol is called {name}")
        what = " and ".join(given).replace("color", "colour")
        return Step(f"Change the {what} of {shape.name}", {shape.id: replace(shape, **given)})


class UseBackbone(_Action, frozen=True):
    """The studio chooses the network, since no request may name a folder."""

    id: int
    on: bool

    def prepared(self, context: Context) -> Maker:
        def step(work: Work, ids: Iterator[int]) -> Step:
            shape = work.get(SymbolClass, self.id)
            if shape.source:
                raise PartwiseError(
                    f"{shape.name} is from a saved model, and stays as it was learned"
                )
            changed = replace(shape, backbone=context.backbone() if self.on else None)
            title = f"Switch photographs {'on' if self.on else 'off'} for {shape.name}"
            return Step(title, {shape.id: changed})

        return step


class Erase(_Action, frozen=True):
    """Replace the strokes of an example's eraser."""

    id: int
    strokes: tuple[Stroke, ...]

    def step(self, work: Work, ids: Iterator[int]) -> Step:
        example = replace(work.get(Example, self.id), erased=self.strokes)
        erased = erased_pixels(example.match.box, self.strokes)
        if erased is not None and erased.mean() > MOST_ERASED:
            raise PartwiseError("that erases the whole example; leave the part that is the symbol")
        return Step("Erase parts of an example", {example.id: example})


class AddRegion(_Action, frozen=True):
    place: Place
    box: Box
    included: bool
    every_page: bool

    def step(self, work: Work, ids: Iterator[int]) -> Step:
        drawing = work.get(Drawing, self.place.drawing)
        page = None if self.every_page else self.place.page
        region = Region(next(ids), drawing.id, page, self.box, self.included)
        title = "Count only in a region" if self.included else "Leave out a region"
        return Step(title, {region.id: region})


class Remove(_Action, frozen=True):
    """Delete a class, an example or a region, or close a drawing."""

    id: int

    def step(self, work: Work, ids: Iterator[int]) -> Step:
        match work.items.get(self.id):
            case Drawing() as drawing:
                return Step(f"Close {drawing.name}", {self.id: replace(drawing, closed=True)})
            case SymbolClass() as shape:
                return Step(f"Delete {shape.name}", dict.fromkeys(work.ids_of(shape.id)))
            case Example() as example:
                shape, examples, *_ = work.syllabi[example.class_id]
                if len(examples) == 1 and not shape.source:
                    raise PartwiseError(
                        f"that is the only example of {shape.name}; add another first, or delete "
                        "the symbol"
                    )
                return Step(f"Delete an example of {shape.name}", {self.id: None})
            case _:
                return Step("Delete a region", {work.get(Region, self.id).id: None})


class Target(Struct, frozen=True):
    """An entry as the page showed it, so that a search since then cannot change what is marked."""

    place: Place
    entry: Entry


Targets = Annotated[list[Target], Meta(min_length=1)]


class SetVerdict(_Action, frozen=True):
    targets: Targets
    verdict: Literal["right", "wrong", "unchecked"]

    def step(self, work: Work, ids: Iterator[int]) -> Step:
        targets = self.targets
        changes: dict[int, Item | None] = dict.fromkeys(_marks_on(targets, work, SAME_MATCH))
        if self.verdict != "unchecked":
            right = self.verdict == "right"
            changes |= _new_marks(targets, right, work, ids)
        verb = {"right": "Accept", "wrong": "Reject", "unchecked": "Clear"}[self.verdict]
        return Step(f"{verb} {_matches(targets)}", changes)


class Relabel(_Action, frozen=True):
    """Wrong for the class that each had, and right for this one."""

    targets: Targets
    class_id: int

    def prepared(self, context: Context) -> Maker:
        old, new = list[Target](), list[Target]()
        for each in self.targets:
            match = each.entry.match
            if each.entry.class_id != self.class_id:
                old.append(each)
                # Its box and its angle are the other class's. Better ones take a search each.
                if len(old) <= LESSONS:
                    match = context.match_at(self.class_id, each.place, match.centre)
            new.append(Target(each.place, Entry(self.class_id, match, "unchecked")))

        def step(work: Work, ids: Iterator[int]) -> Step:
            name = work.get(SymbolClass, self.class_id).name
            outdated = dict.fromkeys(_marks_on([*old, *new], work, SAME_MATCH))
            marks = _new_marks(old, False, work, ids) | _new_marks(new, True, work, ids)
            return Step(f"Relabel {_matches(self.targets)} as {name}", {**outdated, **marks})

        return step


class AddMiss(_Action, frozen=True):
    """At a point, where the class's best candidate gives the box; or in a given box."""

    class_id: int
    place: Place
    at: Annotated[tuple[float, ...], Meta(min_length=2, max_length=4)]

    def prepared(self, context: Context) -> Maker:
        match self.at:
            case (left, top, right, bottom):
                found = boxed(context.page(self.place), (left, top, right, bottom))
            case (x, y, *_):
                found = context.match_at(self.class_id, self.place, (x, y))
        target = Target(self.place, Entry(self.class_id, found, "unchecked"))

        def step(work: Work, ids: Iterator[int]) -> Step:
            name = work.get(SymbolClass, self.class_id).name
            outdated = dict.fromkeys(_marks_on([target], work, SAME_PLACE))
            return Step(
                f"Add a missed {name}", {**outdated, **_new_marks([target], True, work, ids)}
            )

        return step


Action = (
    AddExample
    | EditClass
    | UseBackbone
    | Erase
    | AddRegion
    | Remove
    | SetVerdict
    | Relabel
    | AddMiss
)


def unused_color(work: Work) -> str:
    """Beyond the palette, hues go round by the golden ratio, in turn light and dark."""
    used = {each.color for each in work.classes.values()}
    further = (hls_to_rgb(0.618 * n % 1, (0.45, 0.3)[n % 2], 0.8) for n in range(len(used) + 1))
    spelled = ("#" + bytes(round(255 * level) for level in each).hex() for each in further)
    return next(each for each in (*CLASS_COLORS, *spelled) if each not in used)


def _checked_name(name: str) -> str:
    if not (name := " ".join(name.split())):
        raise PartwiseError("a symbol needs a name")
    return name


def _class_called(name: str, work: Work) -> SymbolClass | None:
    return next((e for e in work.classes.values() if e.name.casefold() == name.casefold()), None)


def _marks_on(targets: list[Target], work: Work, reach: float) -> Iterator[int]:
    """The ids of the marks that their classes have on those objects."""
    for place, here in _by_place(targets):
        met = _meeting(here, work.placed.get(place, []), reach)
        yield from (each.id for each, _ in met if isinstance(each, Mark))


def _new_marks(
    targets: list[Target], right: bool, work: Work, ids: Iterator[int]
) -> dict[int, Mark]:
    marks, examples = [], set()
    for place, here in _by_place(targets):
        met = _meeting(here, work.placed.get(place, []), SAME_MATCH)
        on_examples = {n for each, n in met if isinstance(each, Example)}
        for n, entry in enumerate(here):
            shape = work.get(SymbolClass, entry.class_id)
            marks.append(Mark(next(ids), shape.id, place, entry.match, right, teaches=False))
            examples |= {marks[-1].id} if n in on_examples else set()

    def surprise(mark: Mark) -> float:
        # An example that is rejected, such as a legend's, stops counting and goes on teaching.
        return 0 if mark.id in examples else abs(right - mark.match.confidence)

    first = sorted(marks, key=surprise, reverse=True)[:LESSONS]
    lessons = [replace(each, teaches=True) for each in first if surprise(each) > SURPRISE]
    return {each.id: each for each in (*marks, *lessons)}


def _by_place(targets: list[Target]) -> Iterator[tuple[Place, list[Entry]]]:
    for place, here in groupby(sorted(targets, key=lambda e: e.place), lambda e: e.place):
        yield place, [each.entry for each in here]


def _meeting(
    entries: list[Entry], placed: list[Example | Mark], reach: float
) -> Iterator[tuple[Example | Mark, int]]:
    """Each example or mark on the object of an entry of its class, with that entry's index."""
    matches = [*(each.match for each in placed), *(each.match for each in entries)]
    for first, second, offset, _ in same_objects(matches):
        if first < len(placed) <= second and offset < reach:
            index = second - len(placed)
            if placed[first].class_id == entries[index].class_id:
                yield placed[first], index


def _matches(targets: list[Target]) -> str:
    return "a match" if len(targets) == 1 else f"{len(targets):,} matches"
