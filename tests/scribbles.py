"""Grainy sheets of scribbles at known poses."""

from typing import NamedTuple

import numpy as np

from tests.drawing import posed, scribble

# One class, drawn by two hands.
HANDS = {"0": [scribble(0, shake=n) for n in (1, 2)]}


class Instance(NamedTuple):
    number: int
    angle: float = 0
    scale: float = 1
    mirrored: bool = False


def sheet(instances, pitch=110, columns=6):
    """The image, and each instance's centre as x + iy."""
    rng, centres = np.random.default_rng(0), []
    levels = np.full((pitch * -(-len(instances) // columns), pitch * columns), 255.0)
    for n, (number, *pose) in enumerate(instances):
        (top, left), centre = (
            pitch * np.array(divmod(n, columns)),
            (pitch / 2 + rng.uniform(-4, 4, 2)) @ (1, 1j),
        )
        levels[top : top + pitch, left : left + pitch] = posed(
            scribble(number), (pitch, pitch), centre, *pose
        )
        centres.append(centre + left + 1j * top)
    return np.uint8((70 + levels / 2 + rng.normal(0, 8, levels.shape)).clip(0, 255)), np.array(
        centres
    )


def assert_posed(found, instances, centres, degrees=1, share=0.03, pixels=1):
    """Each instance once, at its pose, and nothing else."""
    assert sorted(found.labels) == sorted(str(each.number) for each in instances)
    seen = found.corners.mean(axis=1) @ (1, 1j)
    for true, centre in zip(instances, centres, strict=True):
        mine = found[int(np.abs(seen - centre).argmin())]
        assert (mine.label, mine.mirrored) == (str(true.number), true.mirrored)
        assert np.abs(seen - centre).min() <= pixels, true
        assert abs((mine.angle - true.angle + 180) % 360 - 180) <= degrees, true
        assert abs(mine.scale / true.scale - 1) <= share, true
