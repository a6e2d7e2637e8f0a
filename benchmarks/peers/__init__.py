"""The detectors that people use today, tuned for each benchmark task.

Each module says what was tried. Settings were changed one at a time, keeping whatever raised AP50,
and never on a test set:

- `music`: learn `train.json`, score `dev.json`.
- `cars`: learn the 10 training crops and half of the backgrounds. Score 190 scenes, each a crop
  from `more/car` blended into a mosaic of the other backgrounds.
"""

from ._hog import HogSvm
from ._line2d import Line2D
from ._line2d_library import Line2DLibrary
from ._match_template import MatchTemplate, bare_match_template
from ._protocol import Detections, Peer, Training
from ._sheet_template import SheetTemplates

__all__ = [
    "PEERS",
    "Detections",
    "HogSvm",
    "Line2D",
    "Line2DLibrary",
    "MatchTemplate",
    "Peer",
    "SheetTemplates",
    "Training",
    "bare_match_template",
]

PEERS: dict[str, list[Peer]] = {
    "music": [
        MatchTemplate(scale=0.25, blur=1.2, margin=4),
        Line2D(scale=1, weak=10, strong=150, floor=55, sizes=(0.85, 1, 1.18), overlap=0.5),
        HogSvm(
            area=48, context=1.75, reach=2, signed=True, bins=12, blur=0.7, cost=0.003, jitter=0.08
        ),
    ],
    "cars": [
        MatchTemplate(scale=1, blur=0.5),
        Line2D(scale=2, weak=30, strong=160, floor=45, sizes=(0.9, 1, 1.1), overlap=0.2),
        HogSvm(area=250, context=0, reach=0, signed=False, bins=9, blur=0, cost=0.01, jitter=0.04),
    ],
}
"""The tuned peers of each task, not yet fitted."""
