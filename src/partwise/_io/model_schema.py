"""Model format 2: every key that a file has, and the value of the model that it holds.

The keys are the format. To rename an attribute of the model, keep its key and map it under
`attributes`. Any other change here is a new version, with a step in `model_migrations`.
"""

from partwise._io.codecs import (
    BOOL,
    FLOAT,
    INT,
    TENSOR,
    TEXT,
    ListOf,
    Nullable,
    OneOf,
    Record,
    all_of,
)
from partwise._model.built import HandBuilt
from partwise._model.classes import ClassModel
from partwise._model.cnn import Cnn, CnnHead, Layer
from partwise._model.detector import Detector
from partwise._model.discovery import Census, Classless, Discovery, Tally
from partwise._model.edges import Edges
from partwise._model.exemplars import Exemplar
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.ink import InkFit
from partwise._model.leaves import Leaves
from partwise._model.marks import StoredMark
from partwise._model.patterns import Patterns
from partwise._model.pixel_templates import PixelTemplates
from partwise._model.poses import Ranges
from partwise._model.scorers import BoxPrior, Calibration, LinearHead, OutlineFit, PosePrior
from partwise._model.templates import Templates

_PATCHES = Record(
    Leaves,
    {"signed": BOOL, "softening": FLOAT, "chance": INT, "features": Nullable(TENSOR)}
    | all_of(TENSOR, "whitening", "centre", "filters"),
)
_EDGES = Record(Edges, all_of(TENSOR, "on", "off"))
_PIXEL_TEMPLATES = Record(PixelTemplates, {"ink": TENSOR, "noise": FLOAT, "clutter": FLOAT})
_LEARNED_LEAVES = OneOf({"patches": _PATCHES, "edges": _EDGES})

_LEVEL = Record(
    Level,
    {"stride": ListOf(INT), "reach": INT}
    | all_of(TENSOR, "mixture", "first", "prior", "least", "child", "offset", "spread", "miss"),
)
_HIERARCHY = Record(Hierarchy, {"leaves": INT, "levels": ListOf(_LEVEL)})
_TEMPLATES = Record(
    Templates,
    all_of(TENSOR, "class", "exemplar", "mirrored", "posed", "turn", "zoom", "component")
    | all_of(TENSOR, "sides", "centre", "threshold", "gain", "baseline")
    | {"patterns": Record(Patterns, all_of(TENSOR, "first", "site", "cells"))},
    attributes={"class": "label"},
)

_EXEMPLAR = Record(
    Exemplar,
    {"octave": INT, "paper": FLOAT, "ink": FLOAT}
    | all_of(Nullable(TENSOR), "opacity", "chroma")
    | all_of(TENSOR, "grey", "centre", "sides")
    | all_of(BOOL, "plain", "cut_out"),
)
_MARK = Record(
    StoredMark,
    {"right": BOOL, "image": TEXT, "exemplar": _EXEMPLAR}
    | all_of(TENSOR, "place", "foveated_crop", "features", "sides", "scores"),
)
_LINEAR_HEAD = Record(
    LinearHead,
    all_of(FLOAT, "context", "occlusion_compensation")
    | all_of(TENSOR, "weights", "bias", "typical"),
)
_POSE_PRIOR = Record(
    PosePrior,
    all_of(FLOAT, "half_turn", "mirrored", "turned", "beyond_angles", "beyond_sizes"),
)
_CALIBRATION = Record(
    Calibration,
    all_of(FLOAT, "bias", "proposal", "outline", "linear", "box_prior", "truncation")
    | all_of(FLOAT, "pose_prior", "color", "ink", "cnn", "before_cnn"),
)
_CLASS = Record(
    ClassModel,
    {
        "label": TEXT,
        **all_of(BOOL, "rigid", "photographic", "color"),
        **all_of(FLOAT, "smallest", "median", "largest"),
        "pyramid_level": INT,
        "exemplars": ListOf(_EXEMPLAR),
        "outline": Record(
            OutlineFit, all_of(FLOAT, "perfect", "missing", "stray", "bending", "faint")
        ),
        "ink": Nullable(
            Record(
                InkFit,
                all_of(FLOAT, "perfect", "freehand") | {"costs": TENSOR, "styles": ListOf(INT)},
            )
        ),
        "box_prior": Record(BoxPrior, all_of(TENSOR, "mean", "deviation")),
        "pose_prior": _POSE_PRIOR,
        "calibration": _CALIBRATION,
        "linear_head": Nullable(_LINEAR_HEAD),
        "cnn_head": Nullable(
            Record(CnnHead, {"cnn": INT} | all_of(TENSOR, "weights", "bias", "examples"))
        ),
        "marks": ListOf(_MARK),
        "census": Nullable(Record(Census, all_of(INT, "count", "level", "part"))),
    },
)
_LAYER = Record(Layer, {"weights": TENSOR, "bias": TENSOR, "pool": INT})

_DISCOVERY = Record(
    Discovery,
    {
        "leaves": _LEARNED_LEAVES,
        "hierarchy": _HIERARCHY,
        "pyramid_level": INT,
        "tallies": ListOf(Record(Tally, all_of(TENSOR, "threshold", "count", "best"))),
    },
)
_LEARNED = Record(
    Detector,
    {
        "leaves": _LEARNED_LEAVES,
        "hierarchy": _HIERARCHY,
        "templates": _TEMPLATES,
        "classes": ListOf(_CLASS),
        "ranges": Record(
            Ranges,
            {"scales": ListOf(FLOAT), "rotate": FLOAT} | all_of(BOOL, "mirror", "quarter_turns"),
        ),
        "discovery": Nullable(_DISCOVERY),
        "cnns": ListOf(Record(Cnn, {"layers": ListOf(_LAYER), "signed": BOOL})),
    },
)
_HAND_BUILT = Record(
    HandBuilt,
    {
        "leaves": OneOf({"pixel templates": _PIXEL_TEMPLATES, "edges": _EDGES}),
        "hierarchy": _HIERARCHY,
        "names": ListOf(ListOf(TEXT)),
        "least_visible": FLOAT,
    },
)
_CLASSLESS = Record(Classless, {"discovery": Nullable(_DISCOVERY)})

MODEL = OneOf({"learned": _LEARNED, "hand-built": _HAND_BUILT, "classless": _CLASSLESS})
