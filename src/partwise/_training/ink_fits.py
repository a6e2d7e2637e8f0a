"""What each flaw costs a match, in nats, for each kind of example.

Those of print were fitted by logistic regression within bounds, and rounded: `docs/method.md` says
on what. The others were set by hand.
"""

import numpy as np

from partwise._model.ink import Flaw, InkFit


def _fit(perfect: float, freehand: float, **costs: float) -> InkFit:
    every = np.zeros(len(Flaw), np.float32)
    every[[Flaw[name.upper()] for name in costs]] = list(costs.values())
    return InkFit(perfect, every, freehand, styles=(0,))


# Print that repeats itself exactly, but for scanning.
EXACT = _fit(
    perfect=9.8,
    freehand=10,
    gap=14,
    covered=4,
    thin=9,
    thinnest=4.5,
    stubs=6,
    attached=30,
    crossing=15,
    filled=17,
    holed=18,
    replaced=2.5,
    detached=150,
    lettering=8,
    appended=9,
    running_on=30,
    on_lines=21,
    unlike=1,
    tone=3,
    pale=13,
    size=3.5,
    beyond=100,
    stretch=20,
    angle=0.5,
    unseen=14,
)
# For telling whether one drawing is a near copy of another, of other proportions or labels.
LENIENT = _fit(
    perfect=6.0,
    freehand=6.0,
    thin=30,
    attached=14,
    detached=25,
    appended=10,
    running_on=20,
    on_lines=19,
    unlike=1,
    tone=1,
    pale=12,
    beyond=50,
    stretch=10,
    angle=2,
    unseen=10,
)
# A patch of a photograph, which light and focus change all over.
PHOTOGRAPH = _fit(
    perfect=7.0,
    freehand=7.0,
    unlike=22,
    gap=2,
    unseen=12,
    tone=1,
    pale=3,
    size=1,
    beyond=100,
    stretch=10,
)
# The `freehand` of a drawing that shows no sign of print, and of print whose examples vary.
BY_HAND = 0.0
# Likewise of print whose page shows that its instances vary. Its outlines still fit closely.
VARIED = 2.0
# Likewise of handwriting whose page shows that no two instances are alike.
ANOTHER_HAND = -3.5
