"""The first step of learning: classes from their examples, before there are leaves or templates."""

from dataclasses import dataclass, replace

import numpy as np

from partwise._errors import PartwiseError
from partwise._model.classes import ClassModel, length_of
from partwise._model.detector import Detector
from partwise._model.examples import LabelledImage
from partwise._model.ink import InkFit
from partwise._model.poses import Ranges
from partwise._model.resolution import cell_size, shared_pyramid_levels
from partwise._model.validation import Suspect, Validation
from partwise._progress import tracked
from partwise._search.posed_templates import SHORTEST, wanted_templates
from partwise._threads import in_parallel
from partwise._training.alignment import aligned_examples
from partwise._training.classes import (
    extended,
    held_out_fit,
    new_class,
    scored_by_ink,
    with_rigidity,
)
from partwise._training.colors import twins_of, with_color_weight
from partwise._training.data.examples import DETAILED_SIZE, Example, exemplar_of, from_exemplar
from partwise._training.data.ground import figure_of
from partwise._training.data.resolutions import at_one_resolution
from partwise._training.data.training_set import (
    Options,
    is_signed,
    read_examples,
)
from partwise._training.strays import strays
from partwise._training.styles import (
    COMPARED,
    SEVERAL,
    aligned,
    judged_together,
    marked_styles,
    with_ink,
    with_marked_styles,
)

# A shape that is narrower than this, for its length, is a line: finer cells show nothing across it.
LINE = 1 / 8


@dataclass(frozen=True, eq=False)
class Draft:
    """The classes that are being learned. Each list but `classes` has an entry for each label."""

    classes: list[ClassModel]  # all the model's, whose rigidity and scorers are still the old ones
    labels: list[str]
    numbers: list[int]  # among `classes`
    examples: list[list[Example]]  # old ones first
    inks: list[InkFit | None]  # None for a deformable class
    signed: bool

    @property
    def rigid(self) -> list[bool]:
        return [each is not None for each in self.inks]


def drafted(pages: list[LabelledImage], options: Options) -> Draft:
    """A rigid class leaves out its `strays`, and names them.

    Raises:
        PartwiseError: If a rigid class cannot be sought within the ranges.
    """
    base, labels = options.base, sorted({label for page in pages for label in page.labels})
    known = {each.label: each for each in reversed(base.classes if base else ())}
    new = at_one_resolution(read_examples(pages, labels, options), list(map(known.get, labels)))
    draft = _drafted(labels, new, options)
    rigid = {
        n: replace(draft.classes[draft.numbers[n]], rigid=True, ink=ink)
        for n, ink in enumerate(draft.inks)
        if ink
    }
    suspects: dict[int, Validation] = {}
    for label, stray in zip(
        rigid, strays([*rigid.values()], options.ranges, draft.signed), strict=True
    ):
        old = len(draft.examples[label]) - len(new[label])
        if named := [
            Suspect(new[label][n - old].name, c.label) for n, c in stray.items() if n >= old
        ]:
            suspects[label] = Validation(
                1 - len(named) / len(draft.examples[label]), None, tuple(named)
            )
            kept = (each for n, each in enumerate(new[label], old) if n not in stray)
            new[label] = [replace(each, number=n) for n, each in enumerate(kept)]
    draft = _drafted(labels, new, options) if suspects else draft
    for label, validation in suspects.items():
        number = draft.numbers[label]
        draft.classes[number] = replace(draft.classes[number], validation=validation)
    return draft


def _drafted(labels: list[str], new: list[list[Example]], options: Options) -> Draft:
    base = options.base
    classes, numbers, examples = _described(labels, new, base)
    signed_if_rigid, inks = is_signed(examples, options, [True] * len(labels)), []
    trained_on = list(examples)
    for label, n in enumerate(numbers):
        shape = _if_rigid(classes[n], examples[label], signed_if_rigid, options)
        if shape and base and n < len(base.classes):  # the marks that were sought stay so
            sought = marked_styles(base.classes[n])
            shape = with_marked_styles(shape, options.ranges, signed_if_rigid, sought)
        inks.append(shape.ink if shape else None)
        if shape:
            classes[n] = replace(shape, rigid=classes[n].rigid, ink=None)
            trained_on[label] = _as_aligned(examples[label], shape)
    inks = judged_together([classes[n] for n in numbers], inks)
    signed = is_signed(examples, options, [each is not None for each in inks])
    if options.ranges.widest_angle and (loose := [n for n, ink in enumerate(inks) if not ink]):

        def stood(label: int) -> tuple[list[Example], float]:
            old = len(examples[label]) - len(new[label])
            every, roundness = aligned_examples(examples[label], old, options.ranges, signed)
            return [replace(e, number=e.number - old) for e in every[old:]], roundness

        own, roundness = zip(
            *tracked(in_parallel(stood, loose), len(loose), "Aligning examples"), strict=True
        )
        again, found_at, every = _described([labels[n] for n in loose], list(own), base)
        for n, label in enumerate(loose):
            classes[numbers[label]] = replace(again[found_at[n]], roundness=roundness[n])
            trained_on[label] = [replace(each, label=label) for each in every[n]]
    rigid = {n for n, ink in zip(numbers, inks, strict=True) if ink}
    classes = _with_levels(classes, len(base.classes) if base else 0, rigid)
    _check_ranges([classes[n] for n in numbers if n in rigid], options)
    return Draft(classes, labels, numbers, trained_on, inks, signed)


def settled(draft: Draft, leaves: int, options: Options) -> list[ClassModel]:
    """All the classes, each rigid or deformable, with the scorers that need no training."""
    classes = list(draft.classes)
    for n, ink in zip(draft.numbers, draft.inks, strict=True):
        shape = with_rigidity(classes[n], ink is not None, leaves, options.config.scorers)
        shape = replace(shape, color=shape.color or options.color)
        # The kinds of things in photographs have no size on the paper.
        shape = replace(shape, dpi=None) if shape.photographic and not shape.rigid else shape
        classes[n] = scored_by_ink(shape, ink) if ink else shape
    twins = twins_of(classes, options.ranges, draft.signed)
    return list(map(with_color_weight, classes, map(bool, twins)))


def _described(
    labels: list[str], examples: list[list[Example]], base: Detector | None
) -> tuple[list[ClassModel], list[int], list[list[Example]]]:
    """All the classes; and for each label its class's number and its examples, old ones first."""
    classes = list(base.classes) if base else []
    # Of classes that were merged, the first takes the examples.
    known = {each.label: n for n, each in reversed(list(enumerate(classes)))}
    exemplars, every = [], []
    for label, new in enumerate(examples):
        old = classes[known[labels[label]]].exemplars if labels[label] in known else ()
        exemplars.append((*old, *map(exemplar_of, new)))
        new = [replace(each, number=len(old) + each.number) for each in new]
        every.append([*(from_exemplar(label, *each) for each in enumerate(old)), *new])
    for shape, new in zip(map(new_class, labels, every, exemplars), examples, strict=True):
        # A box on a page has no transparency but what was erased.
        boxed = all((each.whole or each).opacity is None for each in new)
        shape = replace(shape, dpi=new[0].dpi, dpi_is_sure=boxed and not shape.photographic)
        if (number := known.setdefault(shape.label, len(classes))) < len(classes):
            classes[number] = extended(classes[number], shape)
        else:
            classes.append(shape)
    return classes, [known[label] for label in labels], every


def _if_rigid(
    shape: ClassModel, examples: list[Example], signed: bool, options: Options
) -> ClassModel | None:
    """With detailed exemplars and an ink fit, if it is rigid."""
    # A class that has been deformable stays so.
    if not (shape.rigid if options.rigid is None else options.rigid):
        return None
    config, ranges, count = options.config, options.ranges, len(examples)
    surely = options.rigid or count == 1
    # Where there are pages to train on, that betters the ink scorer for all but copies.
    boxed = all(each.opacity is None for each in examples)
    pages = {each.source[0] for each in examples if each.source}
    trainable = boxed and (count >= SEVERAL or len(pages) > 1)
    # An outline does not describe a photograph.
    surely = surely or (
        not (shape.photographic or trainable)
        and held_out_fit(shape, ranges, signed) >= config.rigid_odds
    )
    if not surely and count > COMPARED:
        return None
    if not surely and trainable and count > SEVERAL:  # most show at once that they are no copies
        few = replace(shape, exemplars=shape.exemplars[:SEVERAL], marks=())
        if not with_ink(_detailed(few, examples[:SEVERAL], ranges, signed), ranges, signed)[1]:
            return None
    shape, rigid = with_ink(_detailed(shape, examples, ranges, signed), ranges, signed)
    if trainable and shape.ink and len(shape.ink.styles) > (count + 1) // 2:
        rigid = False  # each page has a style of its own, so the next will too
    return shape if surely or rigid else None


def _detailed(
    shape: ClassModel, examples: list[Example], ranges: Ranges, signed: bool
) -> ClassModel:
    """As a rigid class: its new exemplars keep detail, lose their ground, and stand alike."""
    old = [shape.exemplars[each.number] for each in examples if each.source is None]
    new = [figure_of(each, DETAILED_SIZE) for each in examples[len(old) : COMPARED]]
    first, *others = (*old, *new, *shape.exemplars[len(old) + len(new) :])
    kept = others[: max(0, len(old) - 1)]
    exemplars = first, *kept, *aligned(first, others[len(kept) :], ranges, signed)
    if not old:  # the box of one that stood askew was larger than its shape's
        sizes = [each.size for each in exemplars]
        shape = replace(
            shape, smallest=min(sizes), median=float(np.median(sizes)), largest=max(sizes)
        )
    return replace(shape, rigid=True, exemplars=exemplars, ink=None)


def _as_aligned(examples: list[Example], shape: ClassModel) -> list[Example]:
    """A rigid class is trained on its exemplars, which stand alike and have no ground."""
    return [
        replace(
            from_exemplar(each.label, each.number, exemplar),
            source=each.source,
            dpi=each.dpi,
            name=each.name,
        )
        for each, exemplar in zip(examples, shape.exemplars, strict=True)
    ]


def _with_levels(classes: list[ClassModel], old: int, rigid: set[int]) -> list[ClassModel]:
    """The new classes get pyramid levels for their posed templates, shared where they can be."""
    # A photograph's detail is worth one pyramid level more than a drawing's.
    finer = np.array([each.photographic for each in classes[old:]])
    lengths = np.array([length_of(each.exemplars) for each in classes[old:]]) / cell_size(finer)
    # Print is told from its surroundings by the detail across it, too.
    printed = np.array([n in rigid for n in range(old, len(classes))], bool) & ~finer.astype(bool)
    sides = np.reshape([each.exemplars[0].trimmed.full_sides for each in classes[old:]], (-1, 2))
    narrowness = sides.min(axis=1) / sides.max(axis=1)
    sizes = lengths * np.where(printed & (narrowness > LINE), np.sqrt(narrowness), 1)
    taken = (each.pyramid_level for each in classes[:old])
    levels = shared_pyramid_levels(lengths, sizes, taken).tolist()
    return [
        *classes[:old],
        *(replace(c, pyramid_level=n) for c, n in zip(classes[old:], levels, strict=True)),
    ]


def _check_ranges(rigid: list[ClassModel], options: Options) -> None:
    """This also refuses ranges that are too wide, before any long work."""
    shapes = [replace(each, rigid=True) for each in rigid]
    sought = set(wanted_templates(shapes, options.ranges).key[:, 0].tolist())
    if lost := [each.label for n, each in enumerate(shapes) if n not in sought]:
        raise PartwiseError(f"these scales leave class {lost[0]!r} under {SHORTEST} px long")
