"""Small models, by hand and at random."""

import numpy as np
from hypothesis import strategies as st

from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.exemplars import Exemplar
from partwise._model.hierarchy import Alternative, Hierarchy, level_of
from partwise._model.leaves import ORIENTATIONS, PATCH_DEPTH, UNIT_LENGTH, Leaves
from partwise._model.patterns import no_patterns
from partwise._model.poses import Ranges
from partwise._model.scorers import BoxPrior, Calibration, LinearHead, OutlineFit, PosePrior
from partwise._model.templates import Templates, TemplateSet

# Few, so that links often share a spread. They run from rigid to free of cost.
SPREADS = (0.05, 0.6, 1.1, 2.3, 50.0)

EXEMPLAR = Exemplar(
    np.eye(8, dtype=np.uint8), None, 0, np.float32([4, 4]), np.float32([8, 8]), 0, 1, True, False
)

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def level(parts, stride=(1, 1), reach=1, spread=1.0, spare=0, miss=1.0):
    """Each part is a list of (child, dy, dx), of which `spare` may be hidden."""
    alternatives = [
        [Alternative(links[:, 0], links[:, 1:], spread, 0, max(1, len(links) - spare), miss)]
        for links in map(np.array, parts)
    ]
    return level_of(alternatives, stride, reach)


def random_hierarchy(rng, lattices, children=(1, 6), parts=4, offset=3, misses=False, mixed=False):
    """`lattices` has a (stride, reach) for each level, and `children` is a range, ends included.

    With `misses` some children may be hidden. With `mixed` there are alternatives and rigid links.
    """

    def alternative(below, spreads):
        count = rng.integers(*children, endpoint=True)
        return Alternative(
            child=rng.integers(below, size=count),
            offset=rng.integers(-offset, offset + 1, (count, 2)),
            spread=rng.choice([*spreads, 0] if mixed else spreads, (count, 2)),
            prior=rng.choice([0, -0.5, -1.3]) if mixed else 0,
            least=rng.integers(count) + 1 if misses else count,
            # Near the values of `random_maps`, so that ties abound.
            miss=rng.choice([0, 7 / 16, 2], count),
        )

    leaves = below = int(rng.integers(1, 5))
    levels = []
    for stride, reach in lattices:
        spreads = rng.choice(SPREADS, 2)
        counts = rng.integers(1, 4 if mixed else 2, size=rng.integers(1, parts + 1))
        made = [[alternative(below, spreads) for _ in range(count)] for count in counts]
        levels.append(level_of(made, stride, reach))
        below = len(made)
    return Hierarchy(leaves, tuple(levels))


def templates_of(label, threshold, gain, sides=(4, 4), centre=(0, 0)):
    """Trained ones."""
    count = len(label)
    return Templates(
        label=np.array(label, np.int32),
        **dict.fromkeys(("exemplar", "turn", "zoom", "component"), np.zeros(count, np.int32)),
        **dict.fromkeys(("mirrored", "posed"), np.zeros(count, bool)),
        sides=np.full((count, 2), sides, np.float32),
        centre=np.full((count, 2), centre, np.float32),
        threshold=np.full(count, threshold, np.float32),
        gain=np.full(count, gain, np.float32),
        baseline=np.zeros(count, np.float32),
        patterns=no_patterns(count),
    )


def lattices(most_levels=3, most_stride=3, most_reach=2):
    stride = st.integers(1, most_stride)
    lattice = st.tuples(st.tuples(stride, stride), st.integers(0, most_reach))
    return st.lists(lattice, min_size=1, max_size=most_levels)


def random_maps(rng, count, shape):
    """Either of the full range, or of so few values that ties abound."""
    values = np.arange(-128, 128) if rng.random() < 0.5 else np.array([-13, -13, -7, 0, 7])
    return rng.choice(values, (count, *shape)).astype(np.int8)


def random_leaves(rng, count=64, depth=32, signed=True):
    filters = rng.normal(size=(depth, count))
    return Leaves(
        signed=signed,
        whitening=rng.integers(-3000, 3000, (PATCH_DEPTH, depth), np.int16),
        centre=rng.integers(-(10**6), 10**6, depth, np.int32),
        softening=float(rng.uniform(10, 1000)),
        filters=np.rint(UNIT_LENGTH * filters / np.linalg.norm(filters, axis=0)).astype(np.int16),
        chance=int(rng.integers(32)),
    )


def random_features(rng, side=4):
    features = rng.normal(size=(ORIENTATIONS, side, side)) * 4 / side**2
    return (features - features.mean(axis=(1, 2), keepdims=True)).astype(np.float32)


def random_linear_head(rng, rows=3, columns=4, leaves=64):
    return LinearHead(
        context=float(rng.uniform(0, 0.4)),
        weights=rng.normal(0, 1e-4, (5, rows, columns, leaves)).astype(np.float32),
        bias=rng.normal(0, 0.1, 5).astype(np.float32),
        typical=rng.integers(0, 128, (rows, columns, leaves), np.int8),
        occlusion_compensation=0.8 * (columns > 2),
    )


def class_of(**changes):
    """A rigid class of 8 px, unless it is changed. No pose costs anything."""
    fields = {
        "label": "valve",
        "rigid": True,
        "photographic": False,
        **dict.fromkeys(("smallest", "median", "largest"), 8.0),
        "pyramid_level": -1,
        "exemplars": (EXEMPLAR,),
        "outline": OutlineFit(perfect=7, missing=20, stray=10, bending=1, faint=12),
        "box_prior": BoxPrior(np.zeros(2, np.float32), np.ones(2, np.float32)),
        "pose_prior": PosePrior(0, 0, 0, 0, 0),
        "calibration": Calibration(),
    }
    return ClassModel(**fields | changes)


def detector_of(classes, scales=(0.8, 1.25), rotate=0.0):
    """With a trained template of one leaf for each class."""
    leaves, count = random_leaves(np.random.default_rng(0)), len(classes)
    hierarchy = Hierarchy(len(leaves), (level([[(0, 0, 0)]] * count),))
    templates = templates_of(range(count), 0, 1)
    return Detector(
        leaves, TemplateSet(hierarchy, templates), tuple(classes), Ranges(scales, rotate)
    )
