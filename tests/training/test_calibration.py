import numpy as np

import partwise
from tests.drawing import crop, grid
from tests.naive.suppression import iou

KNOWN, OTHERS = ["valve", "triangle"], ["circle", "cross", "E", "square"]


def test_the_default_threshold_is_nearly_the_best_on_shapes_drawn_by_a_shakier_hand():
    model = partwise.learn({label: [crop(label, 40, seed) for seed in range(3)] for label in KNOWN})
    sheet = grid((KNOWN + OTHERS) * 6, columns=6, wobble=0.05)

    found = model.detect(sheet.pixels, threshold=0)

    right = [
        any(label == each.label and iou(box, each.xyxy) >= 0.5 for label, box in sheet.truth)
        for each in found
    ]
    f1 = 2 * np.cumsum(right) / (np.arange(1, len(found) + 1) + 6 * len(KNOWN))
    assert not all(right), "there is nothing for a threshold to reject"
    assert f1[np.sum(found.confidence >= 0.5) - 1] >= f1.max() - 0.1 >= 0.8
