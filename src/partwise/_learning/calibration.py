import os
import numpy as np
from partwise._learning.scoring import best_of_each
from partwise._learning.harvest import Status
def calibrated(shape, candidates, survey):
    if os.environ.get("CAL"):
        w = survey.scores[best_of_each(candidates, survey.scores, survey.wrong)]
        print("     ", shape.label[:14].ljust(14), np.quantile(survey.specimens,[.1,.25,.5,.9]).round(1), len(survey.specimens), np.append(w,[-99]*100)[[0,2,9,29,99]].round(1), survey.instances)
    return shape
