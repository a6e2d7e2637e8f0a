"""From each version of the model file to the next, as rewrites of its JSON and its tensors.

Nothing here imports the model, so no later change to that can alter a step. A key that a step does
not know is passed on, for the schema to refuse.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from partwise._io.codecs import Tensors

Json = dict[str, Any]

# Version 1 named each object's dataclass. These names tell the alternatives apart.
_TYPES = {
    "Detector": "learned",
    "HandBuilt": "hand-built",
    "Classless": "classless",
    "Leaves": "patches",
    "Edges": "edges",
    "Stamps": "pixel templates",
}
_KEYS = {
    "Detector": {"objects": "templates", "inspectors": "cnns"},
    "Objects": {"label": "class", "portrait": "exemplar", "floor": "threshold", "tail": "baseline"},
    "ShapeClass": {
        "textured": "photographic",
        "proportions": "box_prior",
        "verifier": "linear_head",
        "portraits": "exemplars",
        "rung": "pyramid_level",
        "head": "cnn_head",
    },
    "Verifier": {"unseen": "typical", "forgiveness": "occlusion_compensation"},
    "Head": {"inspector": "cnn"},
    "Remembered": {"portrait": "exemplar", "glimpse": "foveated_crop"},
    "Discovery": {"rung": "pyramid_level"},
}
# What the first files of version 1 left out.
_DEFAULTS: dict[str, Json] = {
    "Detector": {"discovery": None, "inspectors": []},
    "Leaves": {"features": None},
    "ShapeClass": {"census": None, "marks": [], "head": None},
    "Verifier": {"forgiveness": 0.0},
    "Ranges": {"rotate": 0.0, "mirror": False},
}


def _from_1(model: Json, tensors: Tensors) -> Json:
    model = _renamed(model)
    if model["type"] == "learned":
        templates = model["templates"]
        posed, zoom = tensors[templates["posed"]], tensors[templates["zoom"]]
        # A trained template kept its aspect-ratio component as its zoom.
        templates["component"] = f"{templates['zoom']}.component"
        tensors[templates["component"]], tensors[templates["zoom"]] = zoom * ~posed, zoom * posed
        for shape in model["classes"]:
            _calibrate(shape, turning=model["ranges"]["rotate"] > 0)
            for mark in shape["marks"]:
                _tabulate(mark, tensors)
    return model


def _renamed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_renamed, value))
    if not isinstance(value, dict):
        return value
    kind = value.pop("kind")
    keys, fields = _KEYS.get(kind, {}), _DEFAULTS.get(kind, {}) | value
    renamed = {keys.get(key, key): _renamed(each) for key, each in fields.items()}
    return renamed | ({"type": _TYPES[kind]} if kind in _TYPES else {})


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
    shape["outline"] = {"perfect": 7, "missing": 20, "stray": 10, "bending": 1, "faint": 12}
    shape["pose_prior"] = {
        "half_turn": 0.5,
        "mirrored": 0.25 * (rigid or turning),
        "turned": 0.0 if rigid else 0.5 if turning else 1.0,
        "beyond_angles": 2.0 * rigid,
        "beyond_sizes": 4.0 * rigid,
    }


def _tabulate(mark: Json, tensors: Tensors) -> None:
    """A mark's candidates had a box and a strength, and now have sides and a row of scores."""
    mark["sides"], mark["scores"] = mark.pop("xyxy"), mark.pop("strength")
    xyxy, strength = tensors[mark["sides"]], tensors[mark["scores"]]
    tensors[mark["sides"]] = xyxy[:, [3, 2]] - xyxy[:, [1, 0]]
    tensors[mark["scores"]] = np.pad(strength[:, None], ((0, 0), (0, 5)))


# Step v gives the JSON of version v + 1, and changes the tensors in place.
MIGRATIONS: dict[int, Callable[[Json, Tensors], Json]] = {1: _from_1}
