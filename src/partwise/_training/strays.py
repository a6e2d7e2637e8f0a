"""Examples of a rigid class that belong to another. As styles, they would claim its instances."""

from collections.abc import Sequence

import numpy as np

from partwise._model.classes import ClassModel
from partwise._model.exemplars import Exemplar
from partwise._model.poses import Ranges
from partwise._scoring.ink import style_of
from partwise._training.styles import COMPARED, COPY, aligned, odds_on

# A class needs this many examples for one to stand out.
FEWEST = 4
# The other classes that it is compared with, which are those nearest in size. More take longer.
RIVALS = 8


def strays(
    classes: Sequence[ClassModel], ranges: Ranges, signed: bool
) -> list[dict[int, ClassModel]]:
    """For each, the styles that none of its other examples copies, while two of another class do.

    They are by their exemplars' numbers, with that class.
    """
    sides = np.log([np.sort(each.exemplars[0].full_sides) for each in classes]).reshape(-1, 2)
    found: list[dict[int, ClassModel]] = [{} for _ in classes]
    for label, shape in enumerate(classes):
        assert shape.ink
        styles = [n for n in shape.ink.styles if n < len(shape.exemplars)]
        if len(shape.exemplars) < FEWEST or not 1 < len(styles) <= len(shape.exemplars) / 2:
            continue
        for n in styles:
            own = shape.exemplars[n]
            others = [each for each in shape.exemplars[:COMPARED] if each is not own]
            if _copies(shape, own, others, ranges, signed):
                continue
            apart = np.abs(sides - np.log(np.sort(own.full_sides))).sum(axis=1)
            for rival in (classes[k] for k in np.argsort(apart, kind="stable")[:RIVALS]):
                theirs = aligned(
                    own, rival.exemplars[:FEWEST] * (rival is not shape), ranges, signed
                )
                if _copies(shape, own, theirs, ranges, signed) > 1:
                    found[label].setdefault(n, rival)
    return found


def _copies(
    shape: ClassModel, own: Exemplar, others: list[Exemplar], ranges: Ranges, signed: bool
) -> int:
    assert shape.ink
    style = style_of(shape, own, shape.ink, ranges, signed)
    return sum(odds_on(style, each) >= COPY for each in others)
