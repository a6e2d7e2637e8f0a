"""Comparisons of detections with the truth, and with each other."""

import numpy as np

from tests.naive.suppression import iou


def assert_finds(found, truth, least_iou=0.5):
    """Each (label, box) once, and nothing else."""
    missed, spurious = list(truth), []
    for each in found:
        hits = [t for t in missed if t[0] == each.label and iou(t[1], each.xyxy) >= least_iou]
        if hits:
            missed.remove(hits[0])
        else:
            spurious.append((each.label, _rounded(each.xyxy), round(each.confidence, 3)))
    missed = [(label, _rounded(box)) for label, box in missed]
    assert not missed and not spurious, f"missed {missed}; spurious {spurious}"


def _rounded(box):
    return [round(value) for value in box]


def confidence_at(found, label, box):
    """That of the best detection of a class at a box, or 0."""
    there = (each.confidence for each in found if each.label == label and iou(each.xyxy, box) > 0.5)
    return max(there, default=0.0)


def log_odds(confidence):
    confidence = np.clip(confidence, 1e-6, 1 - 1e-6)
    return np.log(confidence / (1 - confidence))


def assert_same(found, expected, count=None):
    """Equal in every bit, to all of `expected` or to its first `count`."""
    assert len(expected) > 0, "nothing to compare"
    assert found.labels == expected.labels[:count]
    for field in ("xyxy", "confidence", "angle", "scale", "mirrored", "corners"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field)[:count])
    for i in range(min(len(found), 10)):
        assert found[i].parse == expected[i].parse


def by_level(parse):
    """The nodes of a tree, a list to a level, leaves first."""
    levels = [[parse]]
    while below := [child for node in levels[0] for child in node.children]:
        levels.insert(0, below)
    return levels
