"""From score maps to one ranked list of boxes."""

from collections.abc import Iterable

import cv2
import numpy as np

from ._protocol import Detections

PER_CLASS = 300  # Detections kept for a class on an image; more only lengthens the tail of AP.

Candidates = tuple[np.ndarray, np.ndarray, str]
"""Boxes (n, 4), scores (n,) and their one label."""


def peaks(scores: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (x, y) positions and values of a map's best local maxima above `floor`."""
    index = np.flatnonzero((scores > floor) & (scores == cv2.dilate(scores, None)))
    index = index[np.argsort(-scores.flat[index], kind="stable")[:PER_CLASS]]
    y, x = np.unravel_index(index, scores.shape)
    return np.column_stack([x, y]), scores[y, x]


def overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the intersection over union of one xyxy box with each of (n, 4) others."""
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return shared / ((box[2:] - box[:2]).prod() + areas - shared)


def suppress(boxes: np.ndarray, scores: np.ndarray, overlap: float, limit: int) -> np.ndarray:
    """Return the indices that greedy non-maximum suppression keeps, best first."""
    if not len(scores):
        return np.empty(0, int)
    xywh = np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    positive = scores - scores.min() + 1  # OpenCV refuses a negative threshold.
    kept = cv2.dnn.NMSBoxes(xywh, positive, 0, overlap, top_k=10 * limit)
    return np.asarray(kept, int)[:limit]


def rank(candidates: Iterable[Candidates], overlap: float) -> Detections:
    """Suppress above an IoU of `overlap` within each class, and merge the classes by score."""
    by_class: dict[str, list[np.ndarray]] = {}
    for boxes, scores, label in candidates:
        by_class.setdefault(label, []).append(np.column_stack([boxes, scores]))
    rows, labels = np.empty((0, 5)), []
    for label, groups in by_class.items():
        found = np.concatenate(groups)
        kept = suppress(found[:, :4], found[:, 4], overlap, PER_CLASS)
        rows = np.concatenate([rows, found[kept]])
        labels += [label] * len(kept)
    order = np.argsort(-rows[:, 4], kind="stable")
    return rows[order, :4], rows[order, 4], [labels[index] for index in order]
