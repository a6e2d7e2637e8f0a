"""The joint relation: equation 1 of Yuille and Mottaghi.

    P(children | parent) = delta(parent - f(children)) h(children)

f is the mean of the children's places, rounded to the parent's lattice. h is a Gaussian on their
relative places: with e_i = place_i - offset_i, it is proportional to

    exp(-sum_i |e_i - mean(e)|^2 / (2 spread^2)).

The relation is local, so it has a finite number C_r of configurations. Listed one by one, each is a
rigid alternative, and the two passes need nothing more.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError

# A configuration is kept if it is within this many nats of the likeliest: three deviations.
CUT_OFF = 4.5
MAX_CONFIGURATIONS = 100_000


def configurations(
    offsets: NDArray[np.integer], spread: NDArray[np.floating], stride: tuple[int, int]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Children's places under the parent at 0, as (C_r, children, 2), and each log probability."""
    (rows, down), (columns, across) = (
        _along_axis(offsets[:, axis], float(spread[axis]), stride[axis]) for axis in (0, 1)
    )
    # Both lists rise in energy, so each row goes with the first so many columns.
    counts = np.searchsorted(across, CUT_OFF + 1e-9 - down, "right")
    _check_count(counts.sum())
    row = np.repeat(np.arange(len(rows)), counts)
    column = np.concatenate([np.arange(count) for count in counts])
    energy = down[row] + across[column]
    return np.stack([rows[row], columns[column]], axis=2), -energy - np.logaddexp.reduce(-energy)


def _along_axis(
    offsets: NDArray[np.integer], spread: float, stride: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Places as (configurations, children), and their energies, which rise."""
    shapes = []
    for errors in _errors([0], len(offsets), 2 * spread**2 * CUT_OFF + 1e-9):
        shapes.append(errors)
        _check_count(len(shapes) * stride)
    energy = np.var(shapes, axis=1) * len(offsets) / (2 * spread**2)
    places = np.add(shapes, offsets)
    # Moved so that the mean rounds to 0, and then to each place of the parent's cell.
    places -= (2 * places.sum(axis=1, keepdims=True) + len(offsets)) // (2 * len(offsets))
    order = np.argsort(energy, kind="stable")
    moved = places[order, None] + np.arange(stride)[:, None]
    return moved.reshape(-1, len(offsets)), np.repeat(energy[order], stride)


def _errors(start: list[int], count: int, most: float) -> Iterator[list[int]]:
    """Each extension of `start` to `count` integers with a sum of squared deviations <= `most`."""
    if len(start) == count:
        yield start
        return
    mean = sum(start) / len(start)
    left = most - sum((each - mean) ** 2 for each in start)
    reach = (max(left, 0) * (len(start) + 1) / len(start)) ** 0.5
    for error in range(int(np.ceil(mean - reach)), int(np.floor(mean + reach)) + 1):
        yield from _errors([*start, error], count, most)


def _check_count(count: int) -> None:
    if count > MAX_CONFIGURATIONS:
        raise PartwiseError(
            f"its joint relation has over {MAX_CONFIGURATIONS:,} configurations; give it a smaller "
            "spread, or the anchored relation"
        )
