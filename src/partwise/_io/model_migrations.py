"""From each version of the model file to the next, as rewrites of its JSON and its tensors.

A step reads its version by that version's own schema, so a refusal names the field as the file has
it. Nothing here imports the model, so no later change to that can alter a step.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from partwise._io.codecs import (
    BOOL,
    FLOAT,
    INT,
    TENSOR,
    TEXT,
    Codec,
    ListOf,
    Nullable,
    Record,
    Tensors,
    all_of,
    decoded,
    expect,
)

Json = dict[str, Any]

# What version 2 calls the kinds that are alternatives to one another.
_TYPES = {
    "Detector": "learned",
    "HandBuilt": "hand-built",
    "Classless": "classless",
    "Leaves": "patches",
    "Edges": "edges",
    "Stamps": "pixel templates",
}
# What the first files of version 1 left out.
_DEFAULTS: dict[str, Json] = {
    "Detector": {"discovery": None, "inspectors": []},
    "Leaves": {"features": None},
    "ShapeClass": {"census": None, "marks": [], "head": None},
    "Verifier": {"forgiveness": 0.0},
    "Ranges": {"rotate": 0.0, "mirror": False},
}


@dataclass(frozen=True)
class _Object:
    """An object of version 1, which names its "kind". It is read as a dictionary of new keys."""

    kinds: Mapping[str, Record]

    def __or__(self, other: "_Object") -> "_Object":
        return _Object({**self.kinds, **other.kinds})

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any:
        raise NotImplementedError("version 1 is never written")

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        expect(isinstance(stored, dict), path, "an object")
        rest = dict(stored)
        kind = rest.pop("kind", None)
        expect(kind in list(self.kinds), path, f"of kind {' or '.join(self.kinds)}")
        fields = self.kinds[kind].decode(_DEFAULTS.get(kind, {}) | rest, path, tensors)
        return fields | ({"type": _TYPES[kind]} if kind in _TYPES else {})


def _object(kind: str, fields: Mapping[str, Codec], **new_keys: str) -> _Object:
    return _Object({kind: Record(dict, fields, new_keys)})


_EDGES = _object("Edges", all_of(TENSOR, "on", "off"))
_LEAVES = _object(
    "Leaves",
    {"signed": BOOL, "softening": FLOAT, "chance": INT, "features": Nullable(TENSOR)}
    | all_of(TENSOR, "whitening", "centre", "filters"),
)
_STAMPS = _object("Stamps", {"ink": TENSOR, "noise": FLOAT, "clutter": FLOAT})
_LEVEL = _object(
    "Level",
    {"stride": ListOf(INT), "reach": INT}
    | all_of(TENSOR, "mixture", "first", "prior", "least", "child", "offset", "spread", "miss"),
)
_HIERARCHY = _object("Hierarchy", {"leaves": INT, "levels": ListOf(_LEVEL)})
_OBJECTS = _object(
    "Objects",
    all_of(TENSOR, "label", "portrait", "mirrored", "posed", "turn", "zoom", "sides", "centre")
    | all_of(TENSOR, "floor", "gain", "tail")
    | {"patterns": _object("Patterns", all_of(TENSOR, "first", "site", "cells"))},
    label="class",
    portrait="exemplar",
    floor="threshold",
    tail="baseline",
)
_PORTRAIT = _object(
    "Portrait",
    {"opacity": Nullable(TENSOR), "octave": INT, "paper": FLOAT, "ink": FLOAT}
    | all_of(TENSOR, "grey", "centre", "sides")
    | all_of(BOOL, "plain", "cut_out"),
)
_REMEMBERED = _object(
    "Remembered",
    {"right": BOOL, "image": TEXT, "portrait": _PORTRAIT}
    | all_of(TENSOR, "place", "glimpse", "features", "strength", "xyxy"),
    portrait="exemplar",
    glimpse="foveated_crop",
)
_VERIFIER = _object(
    "Verifier",
    all_of(FLOAT, "context", "trust", "forgiveness") | all_of(TENSOR, "weights", "bias", "unseen"),
    unseen="typical",
    forgiveness="occlusion_compensation",
)
_HEAD = _object(
    "Head",
    {"inspector": INT, "trust": FLOAT, "deference": FLOAT}
    | all_of(TENSOR, "weights", "bias", "examples"),
    inspector="cnn",
)
_SHAPE_CLASS = _object(
    "ShapeClass",
    {
        "label": TEXT,
        **all_of(FLOAT, "smallest", "median", "largest"),
        "textured": BOOL,
        "rung": INT,
        "portraits": ListOf(_PORTRAIT),
        "proportions": _object(
            "Proportions", {"mean": TENSOR, "deviation": TENSOR, "trust": FLOAT}
        ),
        "verifier": Nullable(_VERIFIER),
        "head": Nullable(_HEAD),
        "marks": ListOf(_REMEMBERED),
        "census": Nullable(_object("Census", all_of(INT, "count", "level", "part"))),
    },
    textured="photographic",
    rung="pyramid_level",
    portraits="exemplars",
    proportions="box_prior",
    verifier="linear_head",
    head="cnn_head",
)
_LAYER = _object("Layer", {"weights": TENSOR, "bias": TENSOR, "pool": INT})
_DISCOVERY = _object(
    "Discovery",
    {
        "leaves": _LEAVES | _EDGES,
        "hierarchy": _HIERARCHY,
        "rung": INT,
        "tallies": ListOf(_object("Tally", all_of(TENSOR, "threshold", "count", "best"))),
    },
    rung="pyramid_level",
)
_DETECTOR = _object(
    "Detector",
    {
        "leaves": _LEAVES | _EDGES,
        "hierarchy": _HIERARCHY,
        "objects": _OBJECTS,
        "classes": ListOf(_SHAPE_CLASS),
        "ranges": _object("Ranges", {"scales": ListOf(FLOAT), "rotate": FLOAT, "mirror": BOOL}),
        "discovery": Nullable(_DISCOVERY),
        "inspectors": ListOf(_object("Inspector", {"layers": ListOf(_LAYER), "signed": BOOL})),
    },
    objects="templates",
    inspectors="cnns",
)
_HAND_BUILT = _object(
    "HandBuilt",
    {
        "leaves": _STAMPS | _EDGES,
        "hierarchy": _HIERARCHY,
        "names": ListOf(ListOf(TEXT)),
        "least_visible": FLOAT,
    },
)
_VERSION_1 = _DETECTOR | _HAND_BUILT | _object("Classless", {"discovery": Nullable(_DISCOVERY)})


def _from_1(stored: Json, tensors: Tensors) -> Json:
    model = decoded(_VERSION_1, stored, tensors)
    if model["type"] == "learned":
        model["ranges"]["quarter_turns"] = False
        _split_zoom(model["templates"], "model.objects")
        for number, shape in enumerate(model["classes"]):
            _calibrate(shape, turning=model["ranges"]["rotate"] > 0)
            _without_color(shape)
            for n, mark in enumerate(shape["marks"]):
                _tabulate(mark, f"model.classes.{number}.marks.{n}")
    return _stored(model, "model", tensors)


def _split_zoom(templates: Json, path: str) -> None:
    """A trained template kept its aspect-ratio component as its zoom."""
    posed, zoom = templates["posed"], templates["zoom"]
    expect(posed.dtype == bool and posed.ndim == 1, f"{path}.posed", "a row of true or false")
    expect(zoom.shape == posed.shape, f"{path}.zoom", f"as long as {path}.posed")
    templates["component"], templates["zoom"] = zoom * ~posed, zoom * posed


def _calibrate(shape: Json, turning: bool) -> None:
    """Version 1 kept some weights beside each scorer, and the rest as constants of the program."""
    linear, cnn = shape["linear_head"], shape["cnn_head"]
    lone_drawing = len(shape["exemplars"]) == 1 and not shape["photographic"]
    rigid = shape["rigid"] = linear is None or (lone_drawing and turning)
    learned = {
        "proposal": linear.pop("trust") if linear else 0.0,
        "linear": 1.0,
        "box_prior": shape["box_prior"].pop("trust"),
        "truncation": 15 * linear["occlusion_compensation"] if linear else 0.0,
        "cnn": cnn.pop("trust") if cnn else 0.0,
        "before_cnn": cnn.pop("deference") if cnn else 1.0,
    }
    if rigid:
        learned = dict.fromkeys(learned, 0.0) | {"before_cnn": 1.0}
    shape["calibration"] = {"bias": 0.0, "outline": float(rigid), "pose_prior": 1.0} | learned
    shape["ink"], shape["calibration"]["ink"] = None, 0.0
    shape["outline"] = {"perfect": 7, "missing": 20, "stray": 10, "bending": 1, "faint": 12}
    shape["pose_prior"] = {
        "half_turn": 0.5,
        "mirrored": 0.25 * (rigid or turning),
        "turned": 0.0 if rigid else 0.5 if turning else 1.0,
        "beyond_angles": 2.0 * rigid,
        "beyond_sizes": 4.0 * rigid,
    }


def _without_color(shape: Json) -> None:
    """Version 1 saw only grey."""
    shape["color"], shape["calibration"]["color"] = False, 0.0
    for exemplar in (*shape["exemplars"], *(mark["exemplar"] for mark in shape["marks"])):
        exemplar["chroma"] = None


def _tabulate(mark: Json, path: str) -> None:
    """A mark's candidates had a box and a strength, and now have sides and a row of scores."""
    xyxy, strength = mark.pop("xyxy"), mark.pop("strength")
    expect(xyxy.dtype == np.float32 and xyxy.shape[1:] == (4,), f"{path}.xyxy", "a table of boxes")
    expect(strength.shape == (len(xyxy),), f"{path}.strength", "one number for each box")
    mark["sides"] = xyxy[:, [3, 2]] - xyxy[:, [1, 0]]
    mark["scores"] = np.pad(strength[:, None], ((0, 0), (0, 7)))


def _stored(value: Any, path: str, tensors: Tensors) -> Any:
    """As JSON, with each array put back among the tensors."""
    if isinstance(value, dict):
        return {key: _stored(each, f"{path}.{key}", tensors) for key, each in value.items()}
    if isinstance(value, tuple):
        return [_stored(each, f"{path}.{n}", tensors) for n, each in enumerate(value)]
    return TENSOR.encode(value, path, tensors) if isinstance(value, np.ndarray) else value


# Step v gives the JSON of version v + 1, and changes the tensors in place.
MIGRATIONS: dict[int, Callable[[Json, Tensors], Json]] = {1: _from_1}
