import cmath
import math

from hypothesis import given
from hypothesis import strategies as st

from partwise._studio.tally import counted, entries_of, same_objects
from partwise._studio.work import Example, Mark, Match, Place, Region, Search, SymbolClass, Work

PAGE = Place(1, 1)
VALVE, PUMP = SymbolClass(2, "valve", "#000000"), SymbolClass(3, "pump", "#000000")


def at(centre, confidence=0.9, width=40, height=40, degrees=0):
    turn, half = cmath.rect(1, math.radians(degrees)), complex(width, height) / 2
    corners = (centre + turn * each for each in (-half, half.conjugate(), half, -half.conjugate()))
    return Match(tuple((each.real, each.imag) for each in corners), confidence)


def standing(items, valves=(), pumps=()):
    """What counts, and what is rejected."""
    searches = {VALVE.id: Search("", tuple(valves)), PUMP.id: Search("", tuple(pumps))}
    entries = entries_of(work := Work([VALVE, PUMP, *items]), PAGE, searches)
    pairs = zip(entries, counted(entries, work), strict=True)
    entries = [each for each, counts in pairs if counts or each.verdict == "wrong"]
    names = {VALVE.id: "valve", PUMP.id: "pump"}
    return sorted((round(e.match.centre[0]), names[e.class_id], e.verdict) for e in entries)


def example(id, centre):
    return Example(id, VALVE.id, PAGE, at(centre), "", (0, 0))


def mark(id, shape, centre, right):
    return Mark(id, shape.id, PAGE, at(centre), right, teaches=False)


def test_an_example_counts_once_whether_or_not_it_is_found_or_boxed_twice():
    examples = [example(10 + n, x) for n, x in enumerate((100, 102, 300))]
    assert standing(examples, [at(101), at(200)]) == [
        (102, "valve", "example"),
        (200, "valve", "unchecked"),
        (300, "valve", "example"),
    ]


def test_a_mark_stands_for_its_match_though_a_later_search_moves_or_loses_it():
    marks = [mark(10, VALVE, 100, False), mark(11, VALVE, 200, True)]
    assert standing(marks, [at(104, 0.99)]) == [(100, "valve", "wrong"), (200, "valve", "right")]


def test_a_mark_spares_the_copy_that_crowds_its_match():
    assert standing([mark(10, VALVE, 100, True)], [at(112), at(101)]) == [
        (100, "valve", "right"),
        (112, "valve", "unchecked"),
    ]


def test_a_rejected_example_does_not_count():
    items = [example(10, 100), mark(11, VALVE, 100, False)]
    assert standing(items, [at(100)]) == [(100, "valve", "wrong")]


def test_of_two_classes_on_one_object_the_surer_counts_until_a_mark_says_otherwise():
    found = [at(100, 0.9)], [at(102, 0.8)]
    assert standing([], *found) == [(100, "valve", "unchecked")]
    assert standing([mark(10, PUMP, 102, True)], *found) == [(102, "pump", "right")]
    assert standing([mark(10, VALVE, 100, False)], *found) == [
        (100, "valve", "wrong"),
        (102, "pump", "unchecked"),
    ]


def test_a_class_takes_no_object_that_it_does_not_count():
    strict = SymbolClass(VALVE.id, "valve", "#000000", threshold=0.95)
    assert standing([strict], [at(100, 0.9)], [at(102, 0.8)]) == [(102, "pump", "unchecked")]


def test_of_two_classes_that_the_user_gave_one_object_the_later_counts():
    assert standing([example(10, 100), mark(11, PUMP, 101, True)]) == [(101, "pump", "right")]
    assert standing([mark(10, PUMP, 101, True), example(11, 100)]) == [(100, "valve", "example")]


def test_a_piece_inside_a_whole_yields_to_it_unless_that_is_doubtful_or_a_mark_says_so():
    whole, piece, beside = at(100, 0.9, 120, 50, 90), at(100 + 35j, 0.999, 10, 30), at(140, 0.9)
    assert standing([], [whole], [piece, beside]) == [
        (100, "valve", "unchecked"),
        (140, "pump", "unchecked"),
    ]
    assert len(standing([], [at(100, 0.6, 120, 50, 90)], [piece])) == 2
    assert len(standing([Mark(10, PUMP.id, PAGE, piece, True, False)], [whole], [piece])) == 2


def test_regions_leave_out_matches_and_examples_and_earlier_marks():
    items = [
        Region(10, PAGE.drawing, None, (0, -50, 450, 50), included=True),
        Region(11, PAGE.drawing, PAGE.page, (50, -50, 350, 50), included=False),
        Region(12, PAGE.drawing, PAGE.page + 1, (0, -50, 900, 50), included=False),
        example(13, 100),
        mark(14, VALVE, 200, True),
        mark(9, VALVE, 300, True),
    ]
    found = map(at, (100, 200, 300, 400, 500))
    assert standing(items, found) == [(200, "valve", "right"), (400, "valve", "unchecked")]


def is_same_object(a, b):
    """The second's centre is in the diamond of the first's that reaches 0.4 of each side."""
    (centre, width, height, degrees), (other, *sides, _) = a, b
    offset = (other - centre) / cmath.rect(1, math.radians(degrees))
    ratio = math.sqrt(width * height / math.prod(sides))
    return abs(offset.real) / width + abs(offset.imag) / height < 0.4 and 0.4 < ratio < 2.5


places, sides = st.integers(0, 60), st.integers(5, 90).map(lambda n: n + 0.137)
boxes = st.tuples(st.builds(complex, places, places), sides, sides, st.integers(-180, 180))


@given(st.lists(boxes, max_size=25))
def test_the_tree_finds_the_pairs_that_trying_every_pair_does(boxes):
    found = same_objects([at(centre, 1, *rest) for centre, *rest in boxes])
    pairs = [(i, j) for i in range(len(boxes)) for j in range(i + 1, len(boxes))]
    assert [each[:2] for each in found] == [
        p for p in pairs if is_same_object(*(boxes[n] for n in p))
    ]
