"""Which of a page's words name a box."""

import numpy as np
import pytest

from partwise import PartwiseError
from partwise._io.tags import Words, _touching, tags_of

SYMBOL = (100, 100, 160, 160)


def words_at(*phrases, turn=1):
    """Each (text, left, top), in characters of 8 x 16, then all turned about the symbol."""
    texts, corners, numbers = [], [], []
    for number, (phrase, left, top) in enumerate(phrases):
        for word in phrase.split():
            texts.append(word)
            corners.append((complex(left, top), complex(left + 8 * len(word), top + 16)))
            numbers.append(number)
            left += 8 * len(word) + 4
    turned = (np.array(corners) - (130 + 130j)) * turn + (130 + 130j)
    boxes = np.sort(np.stack([turned.real, turned.imag], axis=2), axis=1).reshape(-1, 4)
    return Words(texts, boxes, np.full(len(texts), turn, complex), np.array(numbers))


CASES = {
    "text inside wins over text beside": ("A", ("CD-3", 162, 120), ("A", 126, 120)),
    "a bubble is read downwards": ("EF 12", ("12", 122, 132), ("EF", 122, 110)),
    "a line is read rightwards": ("A B", ("B", 140, 121), ("A", 110, 122)),
    "text printed twice is read once": ("T", ("T", 126, 120), ("T", 126.5, 120)),
    "a repeated line is kept": ("1 1", ("1", 126, 110), ("1", 126, 132)),
    "the nearer of two": ("CD-3", ("CD-1", 50, 120), ("CD-3", 165, 120)),
    "a phrase is taken whole": ("AHU 2", ("AHU 2", 165, 120)),
    "a word that only pokes in is not inside": ("A", ("A", 110, 120), ("CORRIDOR", 150, 120)),
    "nothing within reach": ("", ("CD-3", 225, 120)),
    "a note is no tag": ("", ("see the schedule on sheet M-601 for sizes", 165, 120)),
    "an identifier across from a value": ("R12", ("10k", 118, 162), ("R12", 118, 78)),
    "an identifier over a value": ("CD-3", ("CD-3", 114, 50), ("200 CFM", 104, 70)),
    "a nearer word is not passed over": ("GND", ("GND", 118, 166), ("U26", 166, 90)),
    "a far identifier is a neighbour's": ("GND", ("GND", 118, 162), ("C7", 200, 120)),
    "a bubble beside the symbol": ("EF 3", ("EF", 170, 102), ("3", 174, 122)),
    "the one level with the symbol": ("R2", ("R1", 164, 88), ("R2", 168, 122)),
    "an identifier among many words": (
        "U8",
        ("U8", 122, 122),
        *((str(n), 102 + 48 * (n % 2), 101 + 20 * (n // 2)) for n in range(6)),
    ),
}


@pytest.mark.parametrize("turn", [1, 1j, -1, -1j])
@pytest.mark.parametrize("case", CASES)
def test_the_tag_of_a_symbol(case, turn):
    tag, *phrases = CASES[case]
    assert tags_of(words_at(*phrases, turn=turn), [SYMBOL]) == [tag]


def test_the_reach_grows_with_the_symbol_and_is_at_least_a_line():
    boxes = [(0, 0, 100, 100), (90, 40, 100, 50), (160, 40, 166, 46)]
    assert tags_of(words_at(("P-1", 180, 35)), boxes) == ["P-1", "", "P-1"]


def test_a_tag_does_not_depend_on_the_other_boxes():
    random = np.random.default_rng(0)
    texts = random.choice(["R", "", "EF "], 300)
    places = random.uniform(0, 900, (300, 2))
    words = words_at(*((f"{text}{n}", *places[n]) for n, text in enumerate(texts)))
    boxes = np.hstack(
        [low := random.uniform(0, 900, (40, 2)), low + random.uniform(5, 70, (40, 2))]
    )
    together = tags_of(words, boxes)
    assert together == [tags_of(words, [box])[0] for box in boxes]
    assert len(set(together)) > 20


def test_the_index_finds_the_pairs_that_trying_all_does():
    random = np.random.default_rng(1)
    low = random.uniform(0, 500, (2, 150, 2)).round()
    first, second = np.dstack([low, low + random.exponential(4, low.shape).round() ** 2])
    expected = [
        (i, j)
        for i, a in enumerate(first.tolist())
        for j, b in enumerate(second.tolist())
        if a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]
    ]
    assert list(zip(*_touching(first, second), strict=True)) == expected


def test_there_may_be_no_words_or_no_boxes():
    assert tags_of(Words.none(), [SYMBOL]) == [""]
    assert tags_of(words_at(("A", 0, 0)), []) == []


@pytest.mark.parametrize("boxes", [[1, 2, 3], "box", [(0, 0, np.nan, 1)], [(5, 5, 1, 9)]])
def test_bad_boxes_are_refused(boxes):
    with pytest.raises(PartwiseError, match="left, top, right, bottom"):
        tags_of(words_at(("A", 0, 0)), boxes)
