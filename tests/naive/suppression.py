"""Non-maximum suppression, by comparing every box with every other."""

from itertools import combinations

import numpy as np

# A candidate votes on its object's box only above this intersection over union with the best.
VOTER = 0.5


def area(box):
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def shared(first, second):
    return area([*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:])])


def iou(first, second):
    return shared(first, second) / (area(first) + area(second) - shared(first, second))


def is_inside(inner, outer, config):
    return shared(inner, outer) / area(inner) > config.inside


def within_classes(xyxy, label, odds, config):
    """{best candidate: voted box}, best first. Equal odds go by reading order, then by class."""
    members = {}
    for i in sorted(range(len(odds)), key=lambda i: (-odds[i], xyxy[i, 1], xyxy[i, 0], label[i])):
        kin = (j for j in members if label[j] == label[i])
        same = (j for j in kin if _one_object(xyxy[i], xyxy[j], config))
        members.setdefault(next(same, i), []).append(i)
    boxes = {}
    for best, group in members.items():
        voters = [i for i in group if iou(xyxy[i], xyxy[best]) > VOTER]
        votes = [max(0, 1 - (odds[best] - odds[i]) / config.voting_range) for i in voters]
        boxes[best] = np.average(xyxy[voters], axis=0, weights=votes)
    return boxes


def _one_object(first, second, config):
    nested = is_inside(first, second, config) or is_inside(second, first, config)
    return nested or iou(first, second) > config.same_object


def across_classes(xyxy, label, odds, config):
    """The detections come best first."""
    result = list(odds)
    for better, worse in combinations(range(len(odds)), 2):
        if label[better] == label[worse]:
            continue
        outcomes = []
        same_ink = iou(xyxy[better], xyxy[worse]) > config.same_ink
        if same_ink or is_inside(xyxy[worse], xyxy[better], config):
            outcomes.append((better, worse))
        if not same_ink and is_inside(xyxy[better], xyxy[worse], config):
            outdone = odds[worse] < config.doubtful and odds[better] > config.sure
            outcomes.append((better, worse) if outdone else (worse, better))
        for winner, loser in outcomes:
            if odds[winner] > 0:
                result[loser] = min(result[loser], min(odds[loser], 0) - odds[winner])
    return result
