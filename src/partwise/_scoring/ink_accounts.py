"""Accounting for ink: what of a template is missing from a patch, and what is extra.

Both are smoothed maps of ink, of one shape. Straight lines that pass through the patch and on are
taken out first. What is then extra is sorted, piece by piece, by what it touches.
"""

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.warp import Floats
from partwise._model.ink import Flaw
from partwise._scoring.ink_maps import dilated, passing_lines, smoothed
from partwise._simd import kernel, summing_kernel

_f = np.float32

Zones = NDArray[np.uint8]
# The flags of a template's dots.
KNOWN = 1  # inside the example's box, and not transparent
SURE = 2  # and not at the edge of that, where a neighbour's ink may reach in
HULL = 4  # inside the convex hull of its strokes, but for the stubs
NEAR = 8  # in or just around the hull, and not transparent
STUB = 16  # on or beside a wire stub
PAPER = 32  # blank in the example, or just around it

# Differences of ink up to this come from resampling and noise. Higher overlooks fine strokes.
NOISE = 0.2
# Ink that exceeds the template's nearby by this is a piece of something else.
STRAY = 0.3
# A piece of fewer dots is a speck, and no letter.
SPECK = 5
# A piece touches a stroke if the ink between them keeps this share of the piece's.
JOINED = 0.85
# One that touches none is a neighbour's, unless this share of it is inside the hull.
ENCLOSED = 0.7
# A neighbour may cover what is within this share of the patch's length.
COVERING = 0.12
# A stroke with less ink than this is measured as if it had this much.
FINE = 0.6
# Half of the paper that is clear of ink makes up at least this share of it all.
CLEAR = 0.35
# A line's peak is up to this many times what is sampled along it.
LINE_PEAK = 1.3
# This share of a template may lie on passing lines for nothing, as a diode's does on its wire.
CROSSED = 0.3
# A stroke is left out of the contrast if it has less than this share of it.
PRESENT = 0.6

# The kinds of piece. Where two meet, the greater counts.
_NONE, _NEIGHBOUR, _INSIDE, _LEAVING, _ENDING = 0, 1, 2, 3, 4


@summing_kernel
def as_ink(levels: Floats, template: Floats, zones: Zones) -> tuple[Floats, float, float]:
    """A patch's grey levels as ink; its paper's level; and the levels from that to its ink."""
    patch = smoothed(levels)
    p, t, zone = patch.reshape(-1), template.reshape(-1), zones.reshape(-1)
    counts = np.zeros(256, np.int32)
    for i in range(len(p)):
        counts[np.uint8(p[i] + _f(0.5))] += (zone[i] & PAPER) > 0
    running, level, mass = counts.cumsum(), _f(0), _f(1e-3)
    for i in range(len(p)):
        level, mass = level + max(t[i], _f(0)) * p[i], mass + max(t[i], _f(0))
    # Neighbours may ink much of it, so the paper is taken from the side away from the ink.
    darker = level / mass < (counts * np.arange(256)).sum() / max(running[-1], 1)
    paper = _f(np.argmax(running >= (1 - CLEAR if darker else CLEAR) * running[-1]))
    contrast = _f(0)
    for _ in range(2):  # the second time, without the strokes that are missing
        product, squares = _f(1e-3) * contrast, _f(1e-3)
        for i in range(len(p)):
            expected = contrast * t[i]
            present = (p[i] - paper) * expected >= _f(PRESENT) * expected * expected
            weight = t[i] * _f(present & ((zone[i] & (KNOWN | STUB)) == KNOWN))
            product += weight * (p[i] - paper)
            squares += weight * t[i]
        contrast = product / squares
    scale = _f(1) / (contrast if abs(contrast) > 1 else _f(1))
    for i in range(len(p)):
        p[i] = (p[i] - paper) * scale
    return patch, float(paper), float(contrast)


@summing_kernel
def take_out_cover(patch: Floats, template: Floats, zones: Zones) -> float:
    """Restore the thin strokes that a solid patch from outside hides, and give their share."""
    p, t, zone = patch.reshape(-1), template.reshape(-1), zones.reshape(-1)
    # Under a cover, solid ink could not be told from the cover itself.
    if _eroded(_eroded(template)).max() > PRESENT:
        return 0.0
    solid = _eroded(_eroded(_eroded(patch)))
    cores, outside, inside = solid.reshape(-1), _f(0), _f(0)
    for i in range(len(p)):
        cores[i] = _f(cores[i] > max(NOISE, JOINED * p[i]))
        inside += cores[i] * _f((zone[i] & HULL) > 0)
        outside += cores[i] * _f((zone[i] & NEAR) == 0)
    # A shape that is merely filled in has none outside.
    if not 0 < inside < outside:
        return 0.0
    cover, hidden, whole = dilated(dilated(dilated(dilated(solid)))).reshape(-1), _f(0), _f(1e-3)
    for i in range(len(p)):
        p[i] += cover[i] * (t[i] - p[i])
        hidden, whole = hidden + cover[i] * abs(t[i]), whole + abs(t[i])
    return float(hidden / whole)


@summing_kernel
def count_missing(
    patch: Floats, template: Floats, zones: Zones, flaws: Floats
) -> tuple[float, Floats]:
    """Fill in the flaws of thin ink. Give the template's whole ink, and the map of its gaps."""
    p, t, zone = patch.reshape(-1), template.reshape(-1), zones.reshape(-1)
    nearby, gaps, thins = dilated(patch).reshape(-1), np.empty_like(patch), np.empty_like(patch)
    ridge = dilated(template).reshape(-1)
    gap, thin = gaps.reshape(-1), thins.reshape(-1)
    whole, thinned, stubs, lost = _f(1e-3), _f(0), _f(1e-3), _f(0)
    for i in range(len(p)):
        body, stub = _f((zone[i] & (KNOWN | STUB)) == KNOWN), _f((zone[i] & STUB) > 0)
        sure = body * _f((zone[i] & SURE) > 0)
        less = max(t[i] - p[i] - _f(NOISE), _f(0))
        # A fine stroke is faint once smoothed, and its gap is no less a gap.
        gap[i] = sure * max(t[i] - nearby[i] - _f(NOISE / 2), _f(0)) / max(ridge[i], _f(FINE))
        thin[i] = sure * less
        whole += body * abs(t[i])
        thinned += body * less
        stubs += stub * max(t[i] - _f(NOISE), _f(0))
        lost += stub * less
    flaws[Flaw.THIN.value], flaws[Flaw.THINNEST.value] = thinned / whole, _peak(thins)
    # A stub of a dot or two is the rim of a stroke that the box cut.
    flaws[Flaw.STUBS.value] = lost / (stubs + _f(0.02) * whole)
    return float(whole), smoothed(gaps)


@kernel
def count_gaps(gaps: Floats, kinds: Floats, flaws: Floats) -> None:
    """Fill in the flaws of the worst gaps. `kinds` are those of the pieces of extra ink."""
    foreign = ((kinds == _NEIGHBOUR) | (kinds == _LEAVING)).astype(_f)
    for _ in range(round(COVERING * max(gaps.shape))):
        foreign = dilated(foreign)
    gap, near, worst, covered = gaps.reshape(-1), foreign.reshape(-1), _f(0), _f(0)
    for i in range(len(gap)):
        worst, covered = max(worst, gap[i] * (1 - near[i])), max(covered, gap[i])
    flaws[Flaw.GAP.value], flaws[Flaw.COVERED.value] = worst, covered - worst


@summing_kernel
def count_local(patch: Floats, template: Floats, zones: Zones, flaws: Floats) -> None:
    """Fill in the flaws inside the hull that the slack of a dot would hide."""
    p, t, zone = patch.reshape(-1), template.reshape(-1), zones.reshape(-1)
    solid_p, solid_t = _eroded(patch).reshape(-1), _eroded(template).reshape(-1)
    closed_p = _eroded(dilated(patch)).reshape(-1)
    closed_t = _eroded(_eroded(dilated(dilated(template)))).reshape(-1)
    maps = np.empty((4, *patch.shape), _f)
    less, more, filled, holed = maps.reshape(4, -1)
    for i in range(len(p)):
        inside = _f((zone[i] & (SURE | HULL)) == SURE | HULL)
        less[i] = inside * max(t[i] - p[i] - _f(NOISE), _f(0))
        more[i] = inside * max(p[i] - t[i] - _f(NOISE), _f(0))
        filled[i] = inside * max(min(solid_p[i], closed_t[i]) - t[i] - _f(NOISE / 2), _f(0))
        holed[i] = inside * max(min(solid_t[i], closed_p[i]) - p[i] - _f(NOISE / 2), _f(0))
    moved = np.minimum(dilated(dilated(smoothed(maps[0]))), dilated(smoothed(maps[1])))
    flaws[Flaw.REPLACED.value] = _peak(moved)
    flaws[Flaw.FILLED.value], flaws[Flaw.HOLED.value] = _peak(maps[2]), _peak(maps[3])


@summing_kernel
def _eroded(levels: Floats) -> Floats:
    return -dilated(-levels)


@summing_kernel
def _peak(levels: Floats) -> float:
    most = _f(0)
    for each in smoothed(levels).reshape(-1):
        most = each if each > most else most
    return float(most)


@summing_kernel
def take_out_lines(patch: Floats, template: Floats, zones: Zones) -> float:
    """Erase passing lines, but for what the template covers. Give its ink that lies on them."""
    p, t, zone = patch.reshape(-1), template.reshape(-1), zones.reshape(-1)
    lines, shared = dilated(passing_lines(patch)).reshape(-1), _f(0)
    for i in range(len(p)):
        p[i] = min(p[i], _f(1), max(t[i], p[i] - _f(LINE_PEAK) * lines[i]))
        shared += max(min(t[i], lines[i]), _f(0)) * _f((zone[i] & (KNOWN | STUB)) == KNOWN)
    return float(shared)


@summing_kernel
def correlation(patch: Floats, template: Floats, zones: Zones) -> float:
    """Normalised, in and just around the hull."""
    p, t, zone = patch.reshape(-1), template.reshape(-1), zones.reshape(-1)
    n, sum_t, sum_p, tt, pp, tp = _f(1e-3), _f(0), _f(0), _f(0), _f(0), _f(0)
    for i in range(len(p)):
        near = _f((zone[i] & NEAR) > 0)
        a, b = near * t[i], near * p[i]
        n, sum_t, sum_p = n + near, sum_t + a, sum_p + b
        tt, pp, tp = tt + a * a, pp + b * b, tp + a * b
    spread = (tt - sum_t * sum_t / n) * (pp - sum_p * sum_p / n)
    return float((tp - sum_t * sum_p / n) / np.sqrt(max(spread, _f(1e-6))))


@kernel
def count_extra(
    patch: Floats, template: Floats, zones: Zones, whole: float, flaws: Floats
) -> tuple[Floats, Floats]:
    """Fill in the flaws of extra ink. Give the maps of what counted, and of each piece's kind."""
    p, t, zone = patch.reshape(-1), template.reshape(-1), zones.reshape(-1)
    kinds, letters = _pieces(patch, template, zones)
    kind, counted = dilated(kinds).reshape(-1), np.zeros_like(patch)
    attached = crossing = detached = appended = running_on = 0.0
    for i in range(len(p)):
        extra = p[i] - t[i] - NOISE
        if extra <= 0 or kind[i] <= _NEIGHBOUR or not zone[i] & KNOWN:
            continue
        if kind[i] == _INSIDE:
            detached += extra
        elif zone[i] & HULL and kind[i] == _LEAVING:
            crossing += extra
        elif zone[i] & HULL:
            attached += extra
        elif zone[i] & STUB:
            continue
        elif kind[i] == _ENDING:
            appended += extra
        else:
            running_on += extra
        counted.reshape(-1)[i] = extra
    flaws[Flaw.CROSSING.value] = np.sqrt(crossing / whole)
    flaws[Flaw.ATTACHED.value] = np.sqrt(attached / whole)
    flaws[Flaw.DETACHED.value] = detached / whole * (letters < 2)
    flaws[Flaw.LETTERING.value] = np.sqrt(detached / whole) * (letters > 1)
    flaws[Flaw.APPENDED.value] = np.sqrt(appended / whole)
    flaws[Flaw.RUNNING_ON.value] = running_on / whole
    return counted, kinds


@kernel
def _pieces(patch: Floats, template: Floats, zones: Zones) -> tuple[Floats, int]:
    """The kind of each connected piece of stray ink; and how many of them may be letters."""
    (height, width), kinds, letters = patch.shape, np.zeros_like(patch), 0
    p, own, zone = patch.reshape(-1), dilated(template).reshape(-1), zones.reshape(-1)
    waiting, piece = p - own > STRAY, np.empty(len(p), np.int64)
    for start in range(len(p)):
        if not waiting[start]:
            continue
        piece[0], waiting[start], size, done = start, False, 1, 0
        inside, leaves, peak, joint = 0, False, _f(0), _f(0)
        while done < size:
            i, done = piece[done], done + 1
            inside, peak = inside + ((zone[i] & HULL) > 0), max(peak, p[i])
            if i < width or i >= (height - 1) * width or (i + 1) % width < 2:
                leaves = True
                continue
            for row in (i - width, i, i + width):
                for j in range(row - 1, row + 2):
                    if own[j] > 0.5 and template.reshape(-1)[j] < 0.5 and not zone[j] & STUB:
                        joint = max(joint, p[j])
                    if waiting[j]:
                        piece[size], waiting[j], size = j, False, size + 1
        touches = joint >= JOINED * peak
        apart = _INSIDE if inside >= ENCLOSED * size and not leaves else _NEIGHBOUR
        kind = (_LEAVING if leaves else _ENDING) if touches else apart
        letters += kind == _INSIDE and size >= SPECK
        for i in piece[:size]:
            kinds.reshape(-1)[i] = kind
    return kinds, letters
