"""COCO's own evaluator, which visits every pair of image and class, at an IoU of 0.5."""

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def coco_scores(truth, found, labels):
    """The average precision by class, and (score, is right) of each detection that counts."""
    true = [
        _entry(image, labels.index(each.label), each.xywh, iscrowd=int(each.crowd))
        for image, annotations in enumerate(truth)
        for each in annotations
    ]
    detected = [
        _entry(image, labels.index(label), (*box[:2], *box[2:] - box[:2]), score=float(score))
        for image, ranked in enumerate(found)
        for box, score, label in zip(*ranked, strict=True)
    ]
    both = (_indexed(each, len(truth), len(labels)) for each in (true, detected))
    evaluator = COCOeval(*both, "bbox")
    evaluator.params.iouThrs, evaluator.params.maxDets = np.array([0.5]), [len(detected) + 1]
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, np.inf]], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    means = evaluator.eval["precision"][0, :, :, 0, 0].mean(axis=0)
    outcomes = [
        (score, bool(match))
        for each in filter(None, evaluator.evalImgs)
        for score, match, ignored in zip(
            each["dtScores"], each["dtMatches"][0], each["dtIgnore"][0], strict=True
        )
        if not ignored
    ]
    return {label: mean for label, mean in zip(labels, means, strict=True) if mean >= 0}, outcomes


def _entry(image, category, xywh, **more):
    box = [float(value) for value in xywh]
    return {"image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3]} | more


def _indexed(entries, images, categories):
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i} for i in range(images)],
        "categories": [{"id": i} for i in range(categories)],
        # The evaluator reads an id of zero as no match.
        "annotations": [{"id": i, **entry} for i, entry in enumerate(entries, start=1)],
    }
    coco.createIndex()
    return coco
