"""Model format 2: every key that a file has, and the value of the model that it holds.

The keys are the format. To rename an attribute of the model, give `record` its old key as a
keyword. Any other change here is a new version, with a step in `model_migrations`.
"""

from partwise._io.codecs import Array, all_of, list_of, record
from partwise._model.backbone import BackboneHead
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
from partwise._model.templates import Templates, TemplateSet
from partwise._model.validation import Suspect, Validation

_PATCHES = record(
    Leaves,
    {"signed": bool, "softening": float, "chance": int, "features": Array | None}
    | all_of(Array, "whitening", "centre", "filters"),
    tag="patches",
)
_EDGES = record(Edges, all_of(Array, "on", "off"), tag="edges")
_PIXEL_TEMPLATES = record(
    PixelTemplates, {"ink": Array, "noise": float, "clutter": float}, tag="pixel templates"
)
_LEARNED_LEAVES = _PATCHES | _EDGES

_LEVEL = record(
    Level,
    {"stride": list_of(int), "reach": int}
    | all_of(Array, "mixture", "first", "prior", "least", "child", "offset", "spread", "miss"),
)
_HIERARCHY = record(Hierarchy, {"leaves": int, "levels": list_of(_LEVEL)})
_TEMPLATES = record(
    Templates,
    all_of(Array, "label", "exemplar", "mirrored", "posed", "turn", "zoom", "component")
    | all_of(Array, "sides", "centre", "threshold", "gain", "baseline")
    | {"patterns": record(Patterns, all_of(Array, "first", "site", "cells"))},
    label="class",
)

_EXEMPLAR = record(
    Exemplar,
    {"octave": int, "paper": float, "ink": float}
    | all_of(Array | None, "opacity", "chroma")
    | all_of(Array, "grey", "centre", "sides")
    | all_of(bool, "plain", "cut_out"),
)
_MARK = record(
    StoredMark,
    {"right": bool, "image": str, "exemplar": _EXEMPLAR}
    | all_of(Array, "place", "foveated_crop", "features", "sides", "scores"),
)
_LINEAR_HEAD = record(
    LinearHead,
    all_of(float, "context", "occlusion_compensation")
    | all_of(Array, "weights", "bias", "typical"),
)
_POSE_PRIOR = record(
    PosePrior,
    all_of(float, "half_turn", "mirrored", "turned", "beyond_angles", "beyond_sizes", "askew"),
)
_CALIBRATION = record(
    Calibration,
    all_of(float, "bias", "proposal", "outline", "linear", "box_prior", "truncation")
    | all_of(float, "pose_prior", "color", "ink", "cnn", "before_cnn"),
)
_RANGES = record(
    Ranges, {"scales": list_of(float), "rotate": float} | all_of(bool, "mirror", "quarter_turns")
)
_BACKBONE_HEAD = record(
    BackboneHead,
    all_of(str, "name", "digest")
    | all_of(float, "bias", "offset")
    | all_of(Array, "weights", "regression", "regression_bias"),
)
_SUSPECT = record(Suspect, {"name": str, "like": str | None})
_VALIDATION = record(
    Validation, {"recall": float, "precision": float | None, "suspects": list_of(_SUSPECT)}
)
_CLASS = record(
    ClassModel,
    {
        "label": str,
        **all_of(bool, "rigid", "photographic", "color", "dpi_is_sure"),
        **all_of(float | None, "threshold", "dpi"),
        "ranges": _RANGES | None,
        **all_of(float, "smallest", "median", "largest", "roundness"),
        "pyramid_level": int,
        "exemplars": list_of(_EXEMPLAR),
        "outline": record(
            OutlineFit, all_of(float, "perfect", "missing", "stray", "bending", "faint")
        ),
        "ink": record(
            InkFit,
            all_of(float, "perfect", "freehand") | {"costs": Array, "styles": list_of(int)},
        )
        | None,
        "box_prior": record(BoxPrior, all_of(Array, "mean", "deviation")),
        "pose_prior": _POSE_PRIOR,
        "calibration": _CALIBRATION,
        "linear_head": _LINEAR_HEAD | None,
        "cnn_head": record(CnnHead, {"cnn": int} | all_of(Array, "weights", "bias", "examples"))
        | None,
        "marks": list_of(_MARK),
        "backbone_head": _BACKBONE_HEAD | None,
        "validation": _VALIDATION | None,
        "census": record(Census, all_of(int, "count", "level", "part")) | None,
    },
)
_LAYER = record(Layer, {"weights": Array, "bias": Array, "pool": int})

_DISCOVERY = record(
    Discovery,
    {
        "leaves": _LEARNED_LEAVES,
        "hierarchy": _HIERARCHY,
        "pyramid_level": int,
        "tallies": list_of(record(Tally, all_of(Array, "threshold", "count", "best"))),
    },
)
_LEARNED = record(
    Detector,
    {
        "leaves": _LEARNED_LEAVES,
        "hierarchy": _HIERARCHY,
        "templates": _TEMPLATES,
        "classes": list_of(_CLASS),
        "ranges": _RANGES,
        "discovery": _DISCOVERY | None,
        "cnns": list_of(record(Cnn, {"layers": list_of(_LAYER), "signed": bool})),
    },
    tag="learned",
    make=lambda hierarchy, templates, **rest: Detector(
        template_set=TemplateSet(hierarchy, templates), **rest
    ),
)
_HAND_BUILT = record(
    HandBuilt,
    {
        "leaves": _PIXEL_TEMPLATES | _EDGES,
        "hierarchy": _HIERARCHY,
        "names": list_of(list_of(str)),
        "least_visible": float,
    },
    tag="hand-built",
)
_CLASSLESS = record(Classless, {"discovery": _DISCOVERY | None}, tag="classless")

MODEL = _LEARNED | _HAND_BUILT | _CLASSLESS
