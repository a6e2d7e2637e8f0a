"""The kernels trust every index, so no invalid model may be built."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from partwise import PartwiseError
from partwise._model.cnn import PIXELS
from partwise._model.detector import Detector
from partwise._model.hierarchy import MAX_OFFSET, MAX_REACH, MAX_STRIDE, Hierarchy
from partwise._model.marks import StoredMark
from partwise._model.patterns import Patterns, no_patterns
from partwise._model.poses import Ranges
from partwise._model.scorers import Score
from partwise._model.templates import TemplateSet
from tests.naive.models import (
    EXEMPLAR,
    class_of,
    level,
    random_leaves,
    random_linear_head,
    templates_of,
)

rng = np.random.default_rng(0)
LEVEL = level([[(0, 0, 0), (1, 0, 2)], [(63, 1, 0)]])
HIERARCHY = Hierarchy(64, (LEVEL,))
LEAVES, LINEAR_HEAD = random_leaves(rng), random_linear_head(rng)
SHAPE = class_of(rigid=False, smallest=10.0, median=20.0, largest=30.0, linear_head=LINEAR_HEAD)
BOX_PRIOR, RIGID = SHAPE.box_prior, class_of(label="pump")
MARK = StoredMark(
    right=True,
    image="0123",
    place=np.float32([0, 0, 8, 8]),
    exemplar=EXEMPLAR,
    foveated_crop=np.zeros((PIXELS, PIXELS), np.uint8),
    features=np.zeros((2, 7), np.int8),
    sides=np.ones((2, 2), np.float32),
    scores=np.zeros((2, len(Score)), np.float32),
)
TEMPLATES, RANGES = templates_of([0, 1], 0, 1), Ranges((0.8, 1.25))
DETECTOR = Detector(
    LEAVES, TemplateSet(HIERARCHY, TEMPLATES), (SHAPE, replace(SHAPE, label="pump")), RANGES
)
PATTERNS = Patterns(np.int32([0, 0, 1]), np.int8([(0, 0)]), np.ones((1, 12), np.uint8))
POSED_TEMPLATES = replace(TEMPLATES, posed=np.array([False, True]), patterns=PATTERNS)
MIXED = replace(
    DETECTOR,
    template_set=TemplateSet(
        Hierarchy(64, (LEVEL, level([[(0, 0, 0)], [(1, 0, 0)]], (4, 4)))), POSED_TEMPLATES
    ),
    classes=(SHAPE, RIGID),
)


def first_set_to(value, array):
    array = array.copy()
    array.flat[0] = value
    return array


FAULTS = [
    (LEVEL, {"child": [0, 1, 63]}, "child is not an array"),
    (LEVEL, {"child": LEVEL.child.astype(np.int64)}, "child is int64"),
    (LEVEL, {"offset": LEVEL.offset[:2]}, r"offset is int32 \(2, 2\)"),
    (LEVEL, {"offset": first_set_to(MAX_OFFSET + 1, LEVEL.offset)}, "offset is over"),
    (LEVEL, {"offset": first_set_to(-(2**31), LEVEL.offset)}, "offset is over"),
    (LEVEL, {"spread": first_set_to(-1, LEVEL.spread)}, "spread is negative"),
    (LEVEL, {"least": np.int32([0, 1])}, "least is out of range"),
    (LEVEL, {"least": np.int32([2, 2])}, "least is out of range"),
    (LEVEL, {"miss": first_set_to(-1, LEVEL.miss)}, "miss is out of range"),
    (LEVEL, {"prior": first_set_to(1e9, LEVEL.prior)}, "prior is out of range"),
    (LEVEL, {"mixture": np.int32([0, 3])}, "do not add up"),
    (LEVEL, {"mixture": np.int32([0, 0, 2])}, "no alternatives"),
    (LEVEL, {"spread": first_set_to(np.nan, LEVEL.spread)}, "spread is not finite"),
    (LEVEL, {"stride": (0, 1)}, r"stride \(0, 1\)"),
    (LEVEL, {"stride": (1, MAX_STRIDE + 1)}, "stride"),
    (LEVEL, {"stride": (1, 1.5)}, "stride"),
    (LEVEL, {"stride": (1, 1, 1)}, "stride"),
    (LEVEL, {"reach": -1}, "reach -1"),
    (LEVEL, {"reach": MAX_REACH + 1}, "reach"),
    (LEVEL, {"first": np.int32([0])}, "dictionary is empty"),
    (LEVEL, {"first": np.int32([0, 2, 4])}, "do not add up"),
    (LEVEL, {"first": np.int32([1, 2, 3])}, "do not add up"),
    (LEVEL, {"first": np.int32([0, 3, 3])}, "no children"),
    (LEVEL, {"first": np.int32([0, 7, 3])}, "no children"),
    (HIERARCHY, {"levels": ()}, "needs a level"),
    (HIERARCHY, {"leaves": 63}, "level 1 has an unknown child"),
    (HIERARCHY, {"levels": (LEVEL, level([[(2, 0, 0)]]))}, "level 2 has an unknown child"),
    (HIERARCHY, {"levels": (level([[(-1, 0, 0)]]),)}, "unknown child"),
    (DETECTOR, {"hierarchy": Hierarchy(64, (level([[(0, 0, 0)] * 250] * 2),))}, "many leaves"),
    (LEAVES, {"whitening": LEAVES.whitening[1:]}, "whitening is"),
    (LEAVES, {"centre": LEAVES.centre[1:]}, "centre is"),
    (LEAVES, {"filters": LEAVES.filters[1:]}, "filters is"),
    (LEAVES, {"filters": LEAVES.filters[:, :48]}, "48 leaves"),
    (LEAVES, {"filters": LEAVES.filters[:, :0]}, "0 leaves"),
    (LEAVES, {"softening": 0.0}, "softening 0"),
    (LEAVES, {"softening": np.nan}, "softening nan"),
    (LEAVES, {"chance": -1}, "chance -1"),
    (LEAVES, {"chance": 128}, "chance 128"),
    (LINEAR_HEAD, {"weights": LINEAR_HEAD.weights[:4]}, "weights is"),
    (LINEAR_HEAD, {"weights": first_set_to(np.inf, LINEAR_HEAD.weights)}, "weights is not finite"),
    (
        LINEAR_HEAD,
        {"weights": LINEAR_HEAD.weights[:, :0], "typical": LINEAR_HEAD.typical[:0]},
        "no weights",
    ),
    (LINEAR_HEAD, {"bias": LINEAR_HEAD.bias[:1]}, "bias is"),
    (LINEAR_HEAD, {"typical": LINEAR_HEAD.typical[1:]}, "typical is"),
    (LINEAR_HEAD, {"context": 1.5}, "context 1.5"),
    (LINEAR_HEAD, {"occlusion_compensation": -0.1}, "occlusion_compensation -0.1"),
    (SHAPE.calibration, {"proposal": np.nan}, "weight is nan"),
    (SHAPE.calibration, {"cnn": np.inf}, "weight is inf"),
    (SHAPE.calibration, {"linear": 1e308}, r"weight is 1e\+308"),
    (SHAPE.calibration, {"bias": -np.inf}, "bias is -inf"),
    (SHAPE.calibration, {"before_cnn": 0.0}, "no weight to the other scorers"),
    (SHAPE.outline, {"stray": -1.0}, "outline fit is -1"),
    (SHAPE.outline, {"faint": 0.0}, "least contrast"),
    (SHAPE.pose_prior, {"turned": np.nan}, "cost of a pose is nan"),
    (MARK, {"scores": MARK.scores[:, :4]}, "mark's scores is"),
    (MARK, {"sides": first_set_to(0, MARK.sides)}, "mark's box is empty"),
    (SHAPE, {"marks": (MARK,)}, "mark of class 'valve' is for another linear head"),
    (SHAPE, {"linear_head": None}, "deformable class 'valve' has no linear head"),
    (SHAPE, {"exemplars": ()}, "no examples"),
    (TEMPLATES, {"component": np.zeros(3, np.int32)}, "component is"),
    (DETECTOR, {"templates": replace(TEMPLATES, exemplar=np.int32([0, 1]))}, "unknown example"),
    (BOX_PRIOR, {"deviation": np.float32([1, 0])}, "deviation .* is not positive"),
    (SHAPE.calibration, {"box_prior": -1.0}, "weight is -1"),
    (SHAPE, {"label": 7}, "label 7"),
    (SHAPE, {"median": 40.0}, "sizes of class 'valve'"),
    (SHAPE, {"smallest": 0.0}, "sizes of class 'valve'"),
    (SHAPE, {"largest": np.inf}, "sizes of class 'valve'"),
    (TEMPLATES, {"mirrored": np.zeros(3, bool)}, "mirrored is"),
    (TEMPLATES, {"sides": first_set_to(0, TEMPLATES.sides)}, "side is not positive"),
    (TEMPLATES, {"centre": first_set_to(MAX_OFFSET + 1, TEMPLATES.centre)}, "centre is over"),
    (
        TEMPLATES,
        {"threshold": first_set_to(np.nan, TEMPLATES.threshold)},
        "threshold is not finite",
    ),
    (TEMPLATES, {"gain": first_set_to(-1, TEMPLATES.gain)}, "gain is not positive"),
    (RANGES, {"scales": (2.0, 1.0)}, r"scales \(2.0, 1.0\)"),
    (RANGES, {"scales": (0.0, 1.0)}, "scales"),
    (RANGES, {"rotate": 181.0}, "rotation 181"),
    (SHAPE, {"pyramid_level": -2}, "pyramid level -2"),
    (TEMPLATES, {"turn": np.int32([0, 24])}, "angle is out of range"),
    (TEMPLATES, {"zoom": np.int32([0, -(2**31)])}, "zoom is out of range"),
    (TEMPLATES, {"patterns": no_patterns(3)}, "templates and patterns"),
    (TEMPLATES, {"posed": np.ones(2, bool)}, "no pattern"),
    (PATTERNS, {"first": np.int32([0, 0, 2])}, "do not add up"),
    (PATTERNS, {"first": np.int32([0, 2, 1])}, "out of order"),
    (MIXED, {"classes": (SHAPE, SHAPE)}, "deformable class has no trained template"),
    (MIXED, {"hierarchy": HIERARCHY}, "posed templates need"),
    (MIXED, {"hierarchy": Hierarchy(64, (LEVEL, level([[(0, 0, 0)]] * 2)))}, "4 cells apart"),
    (
        MIXED,
        {
            "templates": replace(
                POSED_TEMPLATES, patterns=replace(PATTERNS, site=np.int8([(-128, 0)]))
            )
        },
        "pattern leaves its template",
    ),
    (DETECTOR, {"leaves": random_leaves(rng, count=128)}, "counts of leaves"),
    (DETECTOR, {"hierarchy": Hierarchy(64, (level([[(0, 0, 0)]]),))}, "counts of templates"),
    (DETECTOR, {"classes": (SHAPE,)}, "templates and classes"),
    (DETECTOR, {"templates": replace(TEMPLATES, label=np.int32([0, 0]))}, "templates and classes"),
    (DETECTOR, {"templates": replace(TEMPLATES, label=np.int32([1, 0]))}, "not in the order"),
    (
        DETECTOR,
        {"classes": (SHAPE, replace(SHAPE, linear_head=random_linear_head(rng, leaves=128)))},
        "linear head is for other leaves",
    ),
]


@pytest.mark.parametrize(
    ("valid", "change", "message"),
    FAULTS,
    ids=[f"{type(valid).__name__}.{next(iter(change))}" for valid, change, _ in FAULTS],
)
def test_an_invalid_model_is_refused_with_the_cause(valid, change, message):
    if isinstance(valid, Detector) and change.keys() <= set(TemplateSet._fields):
        change = {"template_set": valid.template_set._replace(**change)}
    with pytest.raises(PartwiseError, match=message):
        replace(valid, **change)


def test_a_depth_that_does_not_fill_the_vectors_is_refused():
    with pytest.raises(PartwiseError, match="depth 24"):
        random_leaves(np.random.default_rng(0), depth=24)


def test_a_checked_field_cannot_be_replaced_afterwards():
    with pytest.raises(FrozenInstanceError):
        LEVEL.reach = -1
