"""The options that only cut the list of detections, and so are the same for every kind of model."""

import numpy as np

from partwise._kinds.protocol import Query
from partwise._results import Detections


def cut(found: Detections, query: Query) -> Detections:
    """By region and by each class's threshold; and of the rest, the best `max_count`."""
    if query.region:
        centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2
        inside = (centres >= query.region[:2]) & (centres < query.region[2:])
        found = found[inside[:, 0] & inside[:, 1]]
    if query.by_label:
        found = found[found.confidence >= np.array([query.by_label[n] for n in found.labels])]
    return found if query.max_count is None else found[: query.max_count]
