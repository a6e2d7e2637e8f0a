"""The text that names a match: the words in its box, or else the phrase nearest to it."""

import itertools
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._errors import PartwiseError
from partwise._geometry.boxes import Boxes, areas, centres_of

# A word is in a box that holds this share of it. Less takes in the labels of neighbours.
LEAST_INSIDE = 0.6
# More words than this are a note or a table, and no tag.
MAX_WORDS = 5
# A phrase may be this many times a box's longer side away from it, or one line of its own text.
# More tags a symbol that has no label with its neighbour's.
REACH = 1.0
# A phrase's distance from the nearer of a box's two axes counts this much beside the gap between
# them. More helps in a row of symbols, and passes over a label at a symbol's corner.
CENTRING = 0.5
# The form of an identifier, such as R12, CD-3, AHU 2 or U8D.
IDENTIFIER = re.compile(r"[^\W\d_]{1,4}[-. ]?\d+([-.]\d+)?[^\W\d_]?")
# Any other phrase with a digit is a value, such as 10k. It counts as farther by this share of the
# reach, so that an identifier on the symbol's other side wins. More lets a neighbour's win.
VALUE_HANDICAP = 0.4
# Two lines are one label if the space between them is at most this many lines,
LINE_SPACE = 0.7
# and their starts, middles or ends line up to within this many.
ALIGNMENT = 0.5

Indices = NDArray[np.intp]


class Words(NamedTuple):
    """A page's words, in the order in which its file has them."""

    texts: list[str]
    boxes: Boxes  # in the page's pixels
    directions: NDArray[np.complex128]  # of writing, as x + iy of length 1
    phrases: Indices  # rising; equal for words with only a space between them

    @classmethod
    def none(cls) -> "Words":
        return cls([], np.zeros((0, 4)), np.zeros(0, complex), np.zeros(0, np.intp))


def extents(
    boxes: Boxes, directions: NDArray[np.complex128]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How far each box reaches along its direction, and across it."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    cosine, sine = np.abs(directions.real), np.abs(directions.imag)
    return width * cosine + height * sine, width * sine + height * cosine


def tags_of(words: Words, boxes: ArrayLike) -> list[str]:
    """For each xyxy, its tag or an empty string. No box has a bearing on another's."""
    try:
        asked = np.asarray(boxes, float).reshape(-1, 4)
    except (TypeError, ValueError):
        raise PartwiseError("boxes are rows of four numbers: left, top, right, bottom") from None
    if not (np.isfinite(asked).all() and (asked[:, 2:] >= asked[:, :2]).all()):
        raise PartwiseError("a box must be finite, and ordered as left, top, right, bottom")
    if not (words.texts and len(asked)):
        return [""] * len(asked)
    tags = _nearest(_short_phrases(words), asked) | _inside(words, asked)
    return [tags.get(number, "") for number in range(len(asked))]


def _inside(words: Words, boxes: Boxes) -> dict[int, str]:
    """By box, for those that hold a few words."""
    box, word = _touching(boxes, words.boxes)
    shared = _shared(boxes[box], words.boxes[word]).clip(0).prod(axis=1)
    held = shared >= LEAST_INSIDE * areas(words.boxes[word])
    held &= np.bincount(box, held)[box] <= MAX_WORDS
    groups = itertools.groupby(np.column_stack([box, word])[held].tolist(), lambda pair: pair[0])
    return {number: _read(words, [each for _, each in pairs]) for number, pairs in groups}


def _read(words: Words, own: list[int]) -> str:
    """Those words line by line, as the first is turned. One that is printed twice is read once."""
    if len(own) == 1:
        return words.texts[own[0]]
    places = centres_of(words.boxes[own]) / words.directions[own[0]]
    half_line = extents(words.boxes[own], words.directions[own])[1].min() / 2
    downwards = np.argsort(places.imag, kind="stable")
    lines = np.empty(len(own), int)
    lines[downwards] = np.cumsum(np.diff(places.imag[downwards], prepend=-np.inf) > half_line)
    # The words of a phrase keep their order, which in Hebrew runs leftwards.
    starts = places.real[np.searchsorted(words.phrases[own], words.phrases[own])]
    read: list[tuple[str, complex]] = []
    for each in np.lexsort((starts, lines)):
        text, place = words.texts[own[each]], places[each]
        if not any(text == other and abs(place - there) < half_line for other, there in read):
            read.append((text, place))
    return " ".join(text for text, _ in read)


def _short_phrases(words: Words) -> Words:
    """Each phrase that may be a tag, as one word."""
    _, starts, counts = np.unique(words.phrases, return_index=True, return_counts=True)
    low = np.minimum.reduceat(words.boxes[:, :2], starts)
    high = np.maximum.reduceat(words.boxes[:, 2:], starts)
    short = counts <= MAX_WORDS
    spans = zip(starts[short].tolist(), counts[short].tolist(), strict=True)
    texts = [" ".join(words.texts[start : start + count]) for start, count in spans]
    boxes, directions = np.hstack([low, high])[short], words.directions[starts][short]
    return Words(texts, boxes, directions, np.arange(len(texts)))


def _nearest(phrases: Words, boxes: Boxes) -> dict[int, str]:
    """By box, for those that have a phrase within reach."""
    lines = extents(phrases.boxes, phrases.directions)[1]
    reach = REACH * (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    box, phrase = _touching(_grown(boxes, reach), _grown(phrases.boxes, lines))
    gaps = np.hypot(*_shared(boxes[box], phrases.boxes[phrase]).clip(None, 0).T)
    near = gaps <= np.maximum(reach[box], lines[phrase])
    box, phrase, gaps = box[near], phrase[near], gaps[near]
    named = np.array([bool(IDENTIFIER.fullmatch(phrases.texts[each])) for each in phrase], bool)
    step = centres_of(boxes[box]) - centres_of(phrases.boxes[phrase])
    off_axis = np.minimum(np.abs(step.real), np.abs(step.imag))
    value = ~named & np.array([bool(re.search(r"\d", phrases.texts[n])) for n in phrase], bool)
    order = np.lexsort((gaps + CENTRING * off_axis + VALUE_HANDICAP * reach[box] * value, box))
    best = order[np.unique(box[order], return_index=True)[1]]
    labels = _stacked(phrases, np.unique(phrase[best][~named[best]]))
    pairs = zip(box[best].tolist(), phrase[best].tolist(), strict=True)
    return {number: labels.get(each, phrases.texts[each]) for number, each in pairs}


def _stacked(phrases: Words, asked: Indices) -> dict[int, str]:
    """For those of `asked` that are one line of a label, the identifier that the label has.

    It is the line above, as R12 is over 10k, or two lines together, as EF is over 3 in a bubble.
    """
    lengths, lines = extents(phrases.boxes, phrases.directions)
    own, other = _touching(_grown(phrases.boxes[asked], LINE_SPACE * lines[asked]), phrases.boxes)
    own = asked[own]
    step = (centres_of(phrases.boxes[other]) - centres_of(phrases.boxes[own])) / (
        phrases.directions[own]
    )
    off_centre, overhang = np.abs(step.real), np.abs(lengths[other] - lengths[own]) / 2
    stacked = np.minimum(off_centre, np.abs(off_centre - overhang)) <= ALIGNMENT * lines[own]
    stacked &= np.abs(step.imag) >= lines[own] / 2
    stacked &= np.isclose(phrases.directions[own], phrases.directions[other], atol=0.1)
    labels: dict[int, str] = {}
    for pair in np.flatnonzero(stacked)[np.argsort(step.imag[stacked], kind="stable")]:
        text, neighbour = phrases.texts[own[pair]], phrases.texts[other[pair]]
        above = step.imag[pair] < 0
        readings = (neighbour, f"{neighbour} {text}") if above else (f"{text} {neighbour}",)
        if label := next(filter(IDENTIFIER.fullmatch, readings), None):
            labels.setdefault(int(own[pair]), label)
    return labels


def _grown(boxes: Boxes, margins: NDArray[np.float64]) -> Boxes:
    return boxes + np.outer(margins, (-1, -1, 1, 1))


def _shared(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """The width and height that each pair has in common. A negative one is a gap."""
    return np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])


def _touching(first: Boxes, second: Boxes) -> tuple[Indices, Indices]:
    """The indices of each pair that touches, in order."""
    from scipy.spatial import KDTree

    centres, others = ((each[:, :2] + each[:, 2:]) / 2 for each in (first, second))
    radii, own_radii = ((each[:, 2:] - each[:, :2]).max(axis=1) / 2 for each in (first, second))
    # A tree for each size, or one long title would widen the search around every box.
    sizes, pairs = np.frexp(own_radii)[1], [np.zeros((2, 0), np.intp)]
    for size in np.unique(sizes):
        group = np.flatnonzero(sizes == size)
        found = KDTree(others[group]).query_ball_point(centres, radii + 2.0**size, np.inf)
        rows = np.repeat(np.arange(len(first)), list(map(len, found)))
        pairs.append(np.stack([rows, group[list(itertools.chain.from_iterable(found))]]))
    rows, columns = np.hstack(pairs)
    touch = np.flatnonzero((_shared(first[rows], second[columns]) >= 0).all(axis=1))
    touch = touch[np.lexsort((columns[touch], rows[touch]))]
    return rows[touch], columns[touch]
