"""From each version of the model file to the next, as rewrites of its JSON and its tensors.

A step reads its version by that version's own schema, so a refusal names the field as the file has
it. Nothing here imports the model, so no later change to that can alter a step.
"""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from partwise._errors import PartwiseError
from partwise._io.codecs import Tensors, all_of, checked, expect, list_of, packed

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
    "Detector": {"discovery": None, "inspectors": ()},
    "Leaves": {"features": None},
    "ShapeClass": {"census": None, "marks": (), "head": None},
    "Verifier": {"forgiveness": 0.0},
    "Ranges": {"rotate": 0.0, "mirror": False},
}


class _Tensor:
    """In version 1, each array was a tensor of its own, and the JSON had its name."""

    def __init__(self, array: Any) -> None:
        self.array = array


def _object(kind: str, fields: Mapping[str, Any], **new_keys: str) -> Any:
    """An object of version 1, which names its "kind". Its fields are version 2's keys."""
    defaults = _DEFAULTS.get(kind, {})
    return msgspec.defstruct(
        kind,
        [
            (new_keys.get(key, key), each, defaults.get(key, msgspec.NODEFAULT))
            for key, each in fields.items()
        ],
        tag=kind,
        tag_field="kind",
        rename={new: old for old, new in new_keys.items()},
        kw_only=True,
        forbid_unknown_fields=True,
    )


_EDGES = _object("Edges", all_of(_Tensor, "on", "off"))
_LEAVES = _object(
    "Leaves",
    {"signed": bool, "softening": float, "chance": int, "features": _Tensor | None}
    | all_of(_Tensor, "whitening", "centre", "filters"),
)
_STAMPS = _object("Stamps", {"ink": _Tensor, "noise": float, "clutter": float})
_LEVEL = _object(
    "Level",
    {"stride": list_of(int), "reach": int}
    | all_of(_Tensor, "mixture", "first", "prior", "least", "child", "offset", "spread", "miss"),
)
_HIERARCHY = _object("Hierarchy", {"leaves": int, "levels": list_of(_LEVEL)})
_OBJECTS = _object(
    "Objects",
    all_of(_Tensor, "label", "portrait", "mirrored", "posed", "turn", "zoom", "sides", "centre")
    | all_of(_Tensor, "floor", "gain", "tail")
    | {"patterns": _object("Patterns", all_of(_Tensor, "first", "site", "cells"))},
    label="class",
    portrait="exemplar",
    floor="threshold",
    tail="baseline",
)
_PORTRAIT = _object(
    "Portrait",
    {"opacity": _Tensor | None, "octave": int, "paper": float, "ink": float}
    | all_of(_Tensor, "grey", "centre", "sides")
    | all_of(bool, "plain", "cut_out"),
)
_REMEMBERED = _object(
    "Remembered",
    {"right": bool, "image": str, "portrait": _PORTRAIT}
    | all_of(_Tensor, "place", "glimpse", "features", "strength", "xyxy"),
    portrait="exemplar",
    glimpse="foveated_crop",
)
_VERIFIER = _object(
    "Verifier",
    all_of(float, "context", "trust", "forgiveness") | all_of(_Tensor, "weights", "bias", "unseen"),
    unseen="typical",
    forgiveness="occlusion_compensation",
)
_HEAD = _object(
    "Head",
    {"inspector": int, "trust": float, "deference": float}
    | all_of(_Tensor, "weights", "bias", "examples"),
    inspector="cnn",
)
_SHAPE_CLASS = _object(
    "ShapeClass",
    {
        "label": str,
        **all_of(float, "smallest", "median", "largest"),
        "textured": bool,
        "rung": int,
        "portraits": list_of(_PORTRAIT),
        "proportions": _object(
            "Proportions", {"mean": _Tensor, "deviation": _Tensor, "trust": float}
        ),
        "verifier": _VERIFIER | None,
        "head": _HEAD | None,
        "marks": list_of(_REMEMBERED),
        "census": _object("Census", all_of(int, "count", "level", "part")) | None,
    },
    textured="photographic",
    rung="pyramid_level",
    portraits="exemplars",
    proportions="box_prior",
    verifier="linear_head",
    head="cnn_head",
)
_LAYER = _object("Layer", {"weights": _Tensor, "bias": _Tensor, "pool": int})
_DISCOVERY = _object(
    "Discovery",
    {
        "leaves": _LEAVES | _EDGES,
        "hierarchy": _HIERARCHY,
        "rung": int,
        "tallies": list_of(_object("Tally", all_of(_Tensor, "threshold", "count", "best"))),
    },
    rung="pyramid_level",
)
_DETECTOR = _object(
    "Detector",
    {
        "leaves": _LEAVES | _EDGES,
        "hierarchy": _HIERARCHY,
        "objects": _OBJECTS,
        "classes": list_of(_SHAPE_CLASS),
        "ranges": _object("Ranges", {"scales": list_of(float), "rotate": float, "mirror": bool}),
        "discovery": _DISCOVERY | None,
        "inspectors": list_of(_object("Inspector", {"layers": list_of(_LAYER), "signed": bool})),
    },
    objects="templates",
    inspectors="cnns",
)
_HAND_BUILT = _object(
    "HandBuilt",
    {
        "leaves": _STAMPS | _EDGES,
        "hierarchy": _HIERARCHY,
        "names": list_of(list_of(str)),
        "least_visible": float,
    },
)
_VERSION_1 = _DETECTOR | _HAND_BUILT | _object("Classless", {"discovery": _DISCOVERY | None})


def _from_1(stored: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    left = dict(tensors)

    def taken(_: type, name: Any) -> _Tensor:
        if not (isinstance(name, str) and name in left):
            raise ValueError("Expected the name of a tensor")
        return _Tensor(left.pop(name))

    model = _plain(checked(stored, _VERSION_1, taken))
    if left:
        raise PartwiseError(f"it is damaged: nothing refers to its tensor {min(left)!r}")
    if model["type"] == "learned":
        model["ranges"]["quarter_turns"] = False
        _split_zoom(model["templates"], "model.objects")
        for number, shape in enumerate(model["classes"]):
            _calibrate(shape, turning=model["ranges"]["rotate"] > 0)
            _without_color(shape)
            shape |= {"ranges": None, "threshold": None, "dpi": None, "dpi_is_sure": False}
            shape |= {"roundness": 0.0, "validation": None, "backbone_head": None}
            for n, mark in enumerate(shape["marks"]):
                _tabulate(mark, f"model.classes.{number}.marks.{n}")
    return packed(model)


def _plain(value: Any) -> Any:
    """As dictionaries, lists and arrays."""
    if isinstance(value, msgspec.Struct):
        kind, fields = type(value).__name__, msgspec.structs.asdict(value)
        tag = {"type": _TYPES[kind]} if kind in _TYPES else {}
        return tag | {key: _plain(each) for key, each in fields.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.array if isinstance(value, _Tensor) else value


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
        "askew": 0.0,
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


# Step v gives the JSON and the tensors of version v + 1.
MIGRATIONS: dict[int, Callable[[Json, Tensors], tuple[Json, Tensors]]] = {1: _from_1}
