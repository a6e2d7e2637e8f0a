"""Stock leaves: for strokes of any shape and at any angle, from synthetic drawings.

They depend on no data, and take a second to make, so they are kept in a file beside this one.
`python -m partwise._training.templates.stock` writes it.
"""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import turn_of
from partwise._model.leaves import Leaves
from partwise._training.data import clutter
from partwise._training.templates.config import LeafConfig
from partwise._training.templates.leaves import clustered, patches

FILE = Path(__file__).with_suffix(".safetensors")
# The synthetic drawings that they come from.
SHEETS = 6
_FIELDS = "whitening", "centre", "filters", "softening", "chance"


@cache
def stock_leaves(signed: bool, on_dark: bool) -> Leaves:
    stored, kind = load_file(FILE), _kind(signed, on_dark)
    whitening, centre, filters, softening, chance = (stored[f"{kind}.{name}"] for name in _FIELDS)
    return Leaves(signed, whitening, centre, float(softening), filters, int(chance))


def made_leaves(signed: bool, on_dark: bool) -> Leaves:
    rng, found, config = np.random.default_rng(0), [], LeafConfig()
    for sheet in map(clutter.drawn_sheet, rng.spawn(SHEETS)):
        image = Pyramid(clutter.as_seen(sheet, on_dark, rng), clutter.PYRAMID_LEVEL)
        for angle in (0, rng.uniform(0, 360)):
            view = image.in_frame(turn_of(angle), False)
            window = Window(clutter.PYRAMID_LEVEL, 0, 0, *view.extent(clutter.PYRAMID_LEVEL))
            seen = patches(view, window, signed, None)
            not_blank = np.flatnonzero(seen.any(axis=1))
            found.append(seen[rng.permutation(not_blank)[: config.patches_per_window]])
    every = np.concatenate(found)
    return clustered(np.vstack([every, 0 * every[::8]]), every, signed, config, rng)


def _kind(signed: bool, on_dark: bool) -> str:
    return f"{'signed' if signed else 'unsigned'}, on {'dark' if on_dark else 'light'}"


def _write() -> None:
    made = {_kind(*each): made_leaves(*each) for each in product((False, True), repeat=2)}
    names = product(made, _FIELDS)
    save_file({f"{k}.{n}": np.array(getattr(made[k], n), order="C") for k, n in names}, FILE)


if __name__ == "__main__":
    _write()
