"""Moving and scaling a class's score, so that even odds are a good threshold.

Held-out scores say where the known negatives end and the examples begin. They flatter both: real
pages hold likelier mistakes than drawn clutter does, and real instances differ more from a lone
example than its warps do. The allowances for that were fitted, for the best F1, to development
splits of handwriting, printed symbols and photographs.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.detector import SCORE
from partwise._model.classes import ClassModel
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cross_validation import Survey, best_of_each
from partwise._training.scorers.mining import Candidates

# The threshold starts here, and rises by this share of the third strongest held-out mistake.
BASE, OF_MISTAKES = 1.0, 0.25
# Where no real page was seen it rises by this, and by a share of the examples' lower quartile.
UNSEEN, OF_EXAMPLES = 4.5, 0.25
# This many mistakes on real pages halve that rise.
REAL_MISTAKES = 10
# It falls by this for a lone example, and for more by this over the square of their count. Down
# to half as far, as mistakes on real pages show what else a lower threshold would let in.
LONE = 5.0
# A discovered class with a gap below its instances has no odd ones to leave room for. Its threshold
# goes this share of the way to their lower quartile.
INTO_THE_GAP = 0.3
# Any other discovered class has only its most typical instances as examples. It falls by this.
TYPICAL = 1.5
# A linear score counts overlapping leaves as independent, so its odds are this much too bold.
TEMPERATURE = 2.0


def calibrated(
    shape: ClassModel, training_set: TrainingSet, label: int, candidates: Candidates, survey: Survey
) -> ClassModel:
    mistakes = best_of_each(candidates, survey.scores, survey.wrong)
    real = [scene.is_real for scene in training_set.scenes]
    threshold = _threshold(
        mistakes=survey.scores[mistakes],
        real_mistakes=int(np.count_nonzero(np.array(real)[candidates.scene[mistakes]])),
        specimens=survey.specimens,
        examples=sum(not each.mirrored for each in training_set.classes[label]),
    )
    if shape.label in training_set.options.typical:
        threshold -= TYPICAL
    if shape.label in training_set.options.exhausted and len(survey.specimens):
        threshold += INTO_THE_GAP * max(0.0, np.quantile(survey.specimens, 0.25) - threshold)
    linear_head, proportions = shape.trained, shape.proportions
    weights, bias = linear_head.weights.copy(), linear_head.bias.copy()
    weights[SCORE] /= TEMPERATURE
    bias[SCORE] = (bias[SCORE] - threshold) / TEMPERATURE
    return replace(
        shape,
        linear_head=replace(
            linear_head, weights=weights, bias=bias, trust=linear_head.trust / TEMPERATURE
        ),
        proportions=replace(proportions, trust=proportions.trust / TEMPERATURE),
    )


def _threshold(
    mistakes: NDArray[np.float64], real_mistakes: int, specimens: NDArray[np.float64], examples: int
) -> float:
    """`mistakes` are the held-out scores of wrong objects, falling."""
    tail = mistakes[2] if len(mistakes) > 2 else 0.0
    weak, usual = np.quantile(specimens, [0.25, 0.5]).clip(0) if len(specimens) else (0.0, 0.0)
    unseen = REAL_MISTAKES / (REAL_MISTAKES + real_mistakes)
    rise = unseen * min(UNSEEN + OF_EXAMPLES * weak, usual)
    return float(BASE + OF_MISTAKES * tail + rise - LONE * (1 + unseen) / 2 / examples**2)
