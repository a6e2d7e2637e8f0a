import numpy as np
from scipy import ndimage

from partwise._features.directions import AXES, UNIT


def directions(image, blur, faint):
    """As (height, AXES, width), before they are rounded."""
    levels = image.astype(float)
    steps = np.arange(-2, 3)
    smooth = np.exp(-0.5 * (steps / blur) ** 2)
    slope = steps * smooth / (steps**2 * smooth).sum()
    dy, dx = (
        ndimage.correlate(levels, np.outer(*pair), mode="nearest")
        for pair in ((slope, smooth / smooth.sum()), (smooth / smooth.sum(), slope))
    )
    unit = (dx + 1j * dy) / (np.hypot(dx, dy) + faint)
    axes = np.exp(1j * np.pi * np.arange(AXES) / AXES)
    return (UNIT + 0.45) * (unit[:, None] * axes.conj()[:, None]).real


def peaks(maps, stencils, lots, least, signed, apart, better):
    """{(y, x): (score, stencil)}, for the places whose taps all lie in `maps`."""
    reach, best = np.abs(stencils.taps[..., ::2]).max(), {}
    for y in range(reach, len(maps) - reach):
        for x in range(reach, maps.shape[2] - reach):
            for n, (taps, added, own) in enumerate(
                zip(stencils.taps, stencils.added, stencils.own, strict=True)
            ):
                signs = [
                    np.where(np.arange(m) < a, 1, -1) for m, a in zip(lots, added, strict=True)
                ]
                terms = np.concatenate(signs) * maps[y + taps[:, 0], taps[:, 1], x + taps[:, 2]]
                sums = terms.cumsum()[np.cumsum(lots) - 1]
                sums = sums if signed else np.abs(sums)
                score = np.floor(1024 * sums[-1] / own[-1]) / 1024
                if (sums >= own * least).all() and score > best.get((y, x), (0,))[0]:
                    best[y, x] = score, n

    def rank(place):
        return -best[place][0], place

    return {
        place: each
        for place, each in best.items()
        if all(
            rank(place) <= rank(other)
            or (best[other][1] != each[1] and best[other][0] - each[0] <= better)
            for other in best
            if max(abs(other[0] - place[0]), abs(other[1] - place[1])) <= apart
        )
    }
