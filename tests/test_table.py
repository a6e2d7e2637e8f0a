from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import pytest

from partwise._table import Table, ranks_within


@dataclass(frozen=True, eq=False)
class Points(Table):
    xy: np.ndarray


@dataclass(frozen=True, eq=False)
class Towns(Table):
    place: Points
    name: np.ndarray


TOWNS = Towns(Points(np.array([(0, 1), (2, 3), (4, 5)])), np.array(["a", "b", "c"], object))


def rows_of(towns):
    assert type(towns) is Towns and type(towns.place) is Points
    return [(name, *xy) for name, xy in zip(towns.name, towns.place.xy.tolist(), strict=True)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (slice(1, None), [("b", 2, 3), ("c", 4, 5)]),
        (np.array([True, False, True]), [("a", 0, 1), ("c", 4, 5)]),
        ([2, 0, 2], [("c", 4, 5), ("a", 0, 1), ("c", 4, 5)]),
        (np.zeros(3, bool), []),
    ],
    ids=["slice", "mask", "indices", "none"],
)
def test_rows_are_picked_from_every_column_nested_tables_included(rows, expected):
    assert rows_of(TOWNS[rows]) == expected
    assert len(TOWNS[rows]) == len(expected)


def test_tables_are_joined_in_order_and_an_empty_one_adds_nothing():
    joined = Towns.concatenate([TOWNS[:0], TOWNS[2:], TOWNS[:0], TOWNS[:2]])
    assert rows_of(joined) == [("c", 4, 5), ("a", 0, 1), ("b", 2, 3)]


def test_empty_tables_keep_their_columns_shapes_and_types():
    xy = Towns.concatenate([TOWNS[:0], TOWNS[:0]]).place.xy
    assert (xy.shape, xy.dtype) == ((0, 2), TOWNS.place.xy.dtype)


def test_a_column_cannot_be_replaced():
    with pytest.raises(FrozenInstanceError):
        TOWNS.name = TOWNS.name[::-1]


def test_a_rank_is_the_count_of_earlier_rows_with_the_same_key():
    keys = np.random.default_rng(0).integers(5, size=40).tolist()
    assert ranks_within(np.array(keys)).tolist() == [keys[:n].count(k) for n, k in enumerate(keys)]
