"""Tables: dataclasses whose fields are columns of one length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Table:
    """A column is an array, or another table. Rows are picked by a slice, a mask or indices."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, np.ndarray) and rows.ndim == 1:
            return self.take(rows.nonzero()[0] if rows.dtype == bool else rows, 0)
        return type(self)(*[column[rows] for column in vars(self).values()])

    def take(self, rows: NDArray[np.intp], axis: int) -> Self:
        """As an array's, which is several times as fast as indexing it."""
        return type(self)(*[column.take(rows, axis) for column in vars(self).values()])

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """The rows of one or more tables, in order."""
        columns = zip(*[vars(each).values() for each in tables], strict=True)
        return cls(*[getattr(each[0], "concatenate", np.concatenate)(each) for each in columns])


def ranks_within(keys: NDArray[Any]) -> NDArray[np.intp]:
    """For each row, how many earlier ones have its key."""
    order, ranks = np.argsort(keys, kind="stable"), np.empty(len(keys), np.intp)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
