"""Pages on which only its surroundings tell a *lamp*, a shape between two bars, from that shape."""

import numpy as np

from tests.drawing import Sheet


def page(seed, columns=6, rows=4, shape="circle"):
    """The sheet, whose truth has the lamps, and the boxes of the shapes that have no bars."""
    sheet, rng, others = (
        Sheet(130 * columns, 130 * rows + 260, seed),
        np.random.default_rng(seed),
        [],
    )
    for row, column in np.ndindex(rows, columns):
        x, y = 130 * (np.array([column, row]) + rng.uniform(0.45, 0.55, 2))
        _, box = sheet.put(shape, x, y, rng.uniform(27, 33)).truth.pop()
        if (row + column) % 2:
            others.append(box)
        else:
            sheet.truth.append(("lamp", box))
            for side in (-38, 38):
                sheet.stroke([(x + side, y - 25), (x + side, y + 25)], 3)
    sheet.write((0, 130 * rows, 130 * columns, 130 * rows + 260), height=40)
    return sheet, others
