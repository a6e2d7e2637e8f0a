"""What `partwise show` and `partwise learn` say of a model."""

from dataclasses import asdict
from typing import Any

import numpy as np

from partwise._api import Model
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.scorers import Score
from partwise._options import checked_size
from partwise._search.cost import level_costs

_BY_LEVEL = "shared", "unshared", "nodes", "connections"


def summary(model: Model, size: tuple[int, int]) -> dict[str, Any]:
    """Costs are for an image of (width, height), summed over the resolutions that are searched."""
    sizes, passes = model._kind.sizes, model._kind.passes(checked_size(size))
    table, selection, top_down = np.zeros((len(sizes), len(_BY_LEVEL))), 0.0, 0.0
    for plan, cells in passes:
        costs = level_costs(plan, cells)
        table[0, _BY_LEVEL.index("nodes")] += cells * sizes[0]
        # Templates are made of blocks, so detection skips a discovered model's deeper levels.
        table[[*range(1, len(costs)), -1]] += [
            [getattr(each, key) for key in _BY_LEVEL] for each in costs
        ]
        selection += costs[-1].places * (costs[-1].parts + 1)
        top_down += sum(each.top_down for each in costs)

    def named(row: np.ndarray) -> dict[str, int]:
        return dict(zip(_BY_LEVEL, map(round, row.tolist()), strict=True))

    total = named(table.sum(axis=0))
    cost = {
        "size": list(size),
        **total,
        "one_object": round(total["unshared"] / max(1, sizes[-1])),
        "selection": round(selection),
        "top_down": round(top_down),
        "by_level": [named(row) for row in table],
    }
    counts = {"counts": model.counts} if model.counts else {}
    return {"labels": model.labels, "levels": sizes, "cost": cost, **counts, **settings(model)}


def settings(model: Model) -> dict[str, Any]:
    """The poses that a learned model searches, and how each class is proposed and scored."""
    if not isinstance(data := model._data, Detector):
        return {}
    (least, most), rotate, mirror = data.ranges.scales, data.ranges.rotate, data.ranges.mirror
    search = {"scales": [least, most], "rotate": rotate, "mirror": mirror}
    search["quarter_turns"] = data.ranges.quarter_turns
    classes = list(map(_described, data.classes))
    return {"search": search | {"either_polarity": not data.signed}, "classes": classes}


def _described(shape: ClassModel) -> dict[str, Any]:
    calibration = shape.calibration
    weights = {
        score.name.lower(): calibration.before_cnn * weight
        for score, weight in zip(Score, calibration.weights, strict=True)
    }
    weights |= {
        "pose_prior": calibration.pose_prior,
        "color": calibration.color,
        "cnn": calibration.cnn,
    }
    own: dict[str, Any] = {"dpi": shape.dpi, "threshold": shape.threshold}
    own |= {"search": shape.ranges and asdict(shape.ranges)}
    own |= {"backbone": shape.backbone_head and shape.backbone_head.name}
    if known := shape.validation:
        own |= {
            "precision": known.precision and round(known.precision, 3),
            "recall": round(known.recall, 3),
        }
        own |= {"suspects": [asdict(each) for each in known.suspects]}
    return {key: each for key, each in own.items() if each is not None} | {
        "label": shape.label,
        "examples": len(shape.exemplars),
        "marks": len(shape.marks),
        "kind": "photograph" if shape.photographic else "drawing",
        "shape": "rigid" if shape.rigid else "deformable",
        "scorers": {name: round(weight, 3) for name, weight in weights.items() if weight},
    }
