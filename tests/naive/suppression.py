"""Competition, by comparing every box with every other."""

from itertools import combinations

import numpy as np

from partwise._pipeline.suppression import (
    DOUBTFUL,
    INSIDE,
    RIVALS,
    SAME_OBJECT,
    SURE,
    VOTING_RANGE,
)

# A candidate votes on its object's box only above this intersection over union with the best.
VOTER = 0.5


def area(box):
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def shared(first, second):
    return area([*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:])])


def iou(first, second):
    return shared(first, second) / (area(first) + area(second) - shared(first, second))


def is_inside(inner, outer):
    return shared(inner, outer) / area(inner) > INSIDE


def one_for_each_object(xyxy, label, odds):
    """{best candidate: voted box}, best first. Equal odds go by reading order, then by class."""
    members = {}
    for i in sorted(range(len(odds)), key=lambda i: (-odds[i], xyxy[i, 1], xyxy[i, 0], label[i])):
        same = (j for j in members if label[j] == label[i] and _one_object(xyxy[i], xyxy[j]))
        members.setdefault(next(same, i), []).append(i)
    boxes = {}
    for best, group in members.items():
        voters = [i for i in group if iou(xyxy[i], xyxy[best]) > VOTER]
        votes = [max(0, 1 - (odds[best] - odds[i]) / VOTING_RANGE) for i in voters]
        boxes[best] = np.average(xyxy[voters], axis=0, weights=votes)
    return boxes


def _one_object(first, second):
    return iou(first, second) > SAME_OBJECT or is_inside(first, second) or is_inside(second, first)


def after_rivalry(xyxy, label, odds):
    """The detections come best first."""
    result = list(odds)
    for better, worse in combinations(range(len(odds)), 2):
        if label[better] == label[worse]:
            continue
        outcomes = []
        rivals = iou(xyxy[better], xyxy[worse]) > RIVALS
        if rivals or is_inside(xyxy[worse], xyxy[better]):
            outcomes.append((better, worse))
        if not rivals and is_inside(xyxy[better], xyxy[worse]):
            outdone = odds[worse] < DOUBTFUL and odds[better] > SURE
            outcomes.append((better, worse) if outdone else (worse, better))
        for winner, loser in outcomes:
            if odds[winner] > 0:
                result[loser] = min(result[loser], min(odds[loser], 0) - odds[winner])
    return result
