"""What each flaw costs a match, in nats, for each kind of example.

Those of drawings were fitted by logistic regression, with no cost negative: `docs/method.md` says
on what.
"""

import numpy as np

from partwise._model.ink import Flaw, InkFit


def _fit(perfect: float, freehand: float, **costs: float) -> InkFit:
    every = np.zeros(len(Flaw), np.float32)
    every[[Flaw[name.upper()] for name in costs]] = list(costs.values())
    return InkFit(perfect, every, freehand, styles=(0,))


# Print that repeats itself exactly, but for scanning.
EXACT = _fit(
    perfect=8.7,
    freehand=10.0,
    missing=0.0,
    gap=15.4,
    thin=25.8,
    thinnest=3.1,
    stubs=6.0,
    attached=26.5,
    detached=12.0,
    lettering=6.0,
    appended=9.9,
    running_on=0.0,
    on_lines=20.0,
    unlike=1.0,
    tone=3.0,
    pale=8.0,
    size=3.5,
    beyond=100.0,
    stretch=16.0,
    angle=0.0,
)
# Print whose size, proportions and labels change from one instance to the next.
VARIED = _fit(
    perfect=6.0,
    freehand=6.0,
    missing=40,
    attached=14,
    detached=10,
    appended=10,
    running_on=20,
    on_lines=19,
    unlike=1,
    tone=1,
    pale=12,
    beyond=50,
    stretch=10,
    angle=2,
)
# A patch of a photograph, which light and focus change all over.
PHOTOGRAPH = _fit(
    perfect=7.0, freehand=7.0, unlike=22, gap=2, tone=1, pale=3, size=1, beyond=100, stretch=10
)
