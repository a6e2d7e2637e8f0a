"""Accounting for ink: what of a template is missing from a patch, and what is extra.

Both are smoothed maps of ink, of one shape. Straight lines that pass through the patch and on are
taken out first. What is then extra is sorted, piece by piece, by what it touches.
"""

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.warp import Floats
from partwise._model.ink import Flaw
from partwise._scoring.ink_maps import dilated, eroded, greatest, passing_lines, smoothed
from partwise._simd import finite_kernel, kernel
from partwise._simd.arrays import empty, flat, zeros

_f, _u = np.float32, np.uint64

Zones = NDArray[np.uint8]
# The flags of a template's dots.
KNOWN = 1  # inside the example's box, and not transparent
SURE = 2  # and not at the edge of that, where a neighbour's ink may reach in
HULL = 4  # inside the convex hull of its strokes, but for the stubs
NEAR = 8  # in or just around the hull, and not transparent
STUB = 16  # on or beside a wire stub
PAPER = 32  # blank in the example, or just around it
LOOSE = 64  # on or beside a piece of ink that the largest does not touch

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
# A dot has stray ink that is in no piece yet; is beside a stroke; is on the border.
_WAITING, _BESIDE, _BORDER = 1, 2, 4


@finite_kernel
def as_ink(levels: Floats, template: Floats, zones: Zones) -> tuple[Floats, float, float]:
    """A patch's grey levels as ink; its paper's level; and the levels from that to its ink."""
    patch = smoothed(levels)
    p, t, zone = flat(patch), flat(template), flat(zones)
    # Two tallies, since most dots have the same level, and each count waits for the one before.
    counts, level, mass = zeros(512, np.int64), _f(0), _f(1e-3)
    for i in range(len(p)):
        counts[_u(2 * np.uint8(p[i] + _f(0.5))) + _u(i & 1)] += (zone[i] & PAPER) > 0
    for i in range(len(p)):
        level, mass = level + max(t[i], _f(0)) * p[i], mass + max(t[i], _f(0))
    count = total = running = 0
    for i in range(512):
        count, total = count + counts[i], total + counts[i] * (i >> 1)
    # Neighbours may ink much of it, so the paper is taken from the side away from the ink.
    wanted, paper = (1 - CLEAR if level / mass < total / max(count, 1) else CLEAR) * count, _f(0)
    for i in range(512):
        running += counts[i]
        if running >= wanted:
            paper = _f(i >> 1)
            break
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


@finite_kernel
def take_out_cover(patch: Floats, template: Floats, zones: Zones) -> float:
    """Restore the thin strokes that a solid patch from outside hides, and give their share."""
    p, t, zone = flat(patch), flat(template), flat(zones)
    # Under a cover, solid ink could not be told from the cover itself.
    if greatest(eroded(eroded(template))) > PRESENT:
        return 0.0
    solid = eroded(eroded(eroded(patch)))
    cores, outside, inside = flat(solid), _f(0), _f(0)
    for i in range(len(p)):
        cores[i] = _f(cores[i] > max(NOISE, JOINED * p[i]))
        inside += cores[i] * _f((zone[i] & HULL) > 0)
        outside += cores[i] * _f((zone[i] & NEAR) == 0)
    # A shape that is merely filled in has none outside.
    if not 0 < inside < outside:
        return 0.0
    cover, hidden, whole = flat(dilated(dilated(dilated(dilated(solid))))), _f(0), _f(1e-3)
    for i in range(len(p)):
        p[i] += cover[i] * (t[i] - p[i])
        # Nothing that shows leads to a loose stroke, so it counts twice.
        hidden += cover[i] * abs(t[i]) * (_f(2) if zone[i] & LOOSE else _f(1))
        whole += abs(t[i])
    return float(hidden / whole)


@finite_kernel
def count_missing(
    patch: Floats, template: Floats, zones: Zones, flaws: Floats
) -> tuple[float, Floats]:
    """Fill in the flaws of thin ink. Give the template's whole ink, and the map of its gaps."""
    p, t, zone = flat(patch), flat(template), flat(zones)
    nearby, gaps, thins = flat(dilated(patch)), empty(patch.shape, _f), empty(patch.shape, _f)
    ridge = flat(dilated(template))
    gap, thin = flat(gaps), flat(thins)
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
    flaws[Flaw.THIN.value], flaws[Flaw.THINNEST.value] = thinned / whole, greatest(smoothed(thins))
    # A stub of a dot or two is the rim of a stroke that the box cut.
    flaws[Flaw.STUBS.value] = lost / (stubs + _f(0.02) * whole)
    return float(whole), smoothed(gaps)


@finite_kernel
def count_gaps(gaps: Floats, kinds: Floats, flaws: Floats) -> None:
    """Fill in the flaws of the worst gaps. `kinds` are those of the pieces of extra ink."""
    foreign, gap, kind = empty(gaps.shape, _f), flat(gaps), flat(kinds)
    near, covered = flat(foreign), greatest(gaps)
    for i in range(len(gap)):
        near[i] = (kind[i] == _NEIGHBOUR) | (kind[i] == _LEAVING)
    for _ in range(round(COVERING * max(gaps.shape)) if covered and greatest(foreign) else 0):
        foreign = dilated(foreign)
    near = flat(foreign)
    for i in range(len(gap)):
        near[i] = gap[i] * (_f(1) - near[i])
    worst = greatest(foreign)
    flaws[Flaw.GAP.value], flaws[Flaw.COVERED.value] = worst, covered - worst


@finite_kernel
def count_local(patch: Floats, template: Floats, zones: Zones, flaws: Floats) -> None:
    """Fill in the flaws inside the hull that the slack of a dot would hide."""
    p, t = flat(patch), flat(template)
    solid_p, solid_t = flat(eroded(patch)), flat(eroded(template))
    closed_p = flat(eroded(dilated(patch)))
    closed_t = flat(eroded(eroded(dilated(dilated(template)))))
    less, more = _excess(t, t, p, NOISE, zones), _excess(p, p, t, NOISE, zones)
    less, more = dilated(dilated(less)), dilated(more)
    moved, extra = flat(less), flat(more)
    for i in range(len(p)):
        moved[i] = min(moved[i], extra[i])
    flaws[Flaw.REPLACED.value] = greatest(smoothed(less))
    flaws[Flaw.FILLED.value] = greatest(_excess(solid_p, closed_t, t, NOISE / 2, zones))
    flaws[Flaw.HOLED.value] = greatest(_excess(solid_t, closed_p, p, NOISE / 2, zones))


@finite_kernel
def _excess(first: Floats, second: Floats, other: Floats, slack: float, zones: Zones) -> Floats:
    """Of the lesser of two over another, inside the hull, smoothed."""
    excess, zone = empty(zones.shape, _f), flat(zones)
    out = flat(excess)
    for i in range(len(out)):
        inside = _f((zone[i] & (SURE | HULL)) == SURE | HULL)
        out[i] = inside * max(min(first[i], second[i]) - other[i] - _f(slack), _f(0))
    return smoothed(excess)


@finite_kernel
def take_out_lines(patch: Floats, template: Floats, zones: Zones) -> float:
    """Erase passing lines, but for what the template covers. Give its ink that lies on them."""
    p, t, zone = flat(patch), flat(template), flat(zones)
    lines, shared = flat(dilated(passing_lines(patch))), _f(0)
    for i in range(len(p)):
        p[i] = min(p[i], _f(1), max(t[i], p[i] - _f(LINE_PEAK) * lines[i]))
        shared += max(min(t[i], lines[i]), _f(0)) * _f((zone[i] & (KNOWN | STUB)) == KNOWN)
    return float(shared)


@finite_kernel
def correlation(patch: Floats, template: Floats, zones: Zones) -> float:
    """Normalised, in and just around the hull."""
    p, t, zone = flat(patch), flat(template), flat(zones)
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
    p, t, zone = flat(patch), flat(template), flat(zones)
    kinds, letters = _pieces(patch, template, zones)
    kind, counted = flat(dilated(kinds)), zeros(patch.shape, _f)
    out = flat(counted)
    attached = crossing = detached = appended = running_on = 0.0
    for i in range(len(p)):
        extra = p[i] - t[i] - NOISE
        if kind[i] <= _NEIGHBOUR or extra <= 0 or not zone[i] & KNOWN:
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
        out[i] = extra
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
    (height, width), kinds, letters = patch.shape, zeros(patch.shape, _f), 0
    p, t, own, zone = flat(patch), flat(template), flat(dilated(template)), flat(zones)
    kind, piece, state = flat(kinds), empty(len(p), np.int64), empty(len(p), np.uint8)
    for i in range(len(p)):
        beside = (own[i] > _f(0.5)) & (t[i] < _f(0.5)) & ((zone[i] & STUB) == 0)
        state[i] = _WAITING * (p[i] - own[i] > STRAY) + _BESIDE * beside
    for x in range(width):
        state[x] |= _BORDER
        state[len(p) - 1 - x] |= _BORDER
    for y in range(height):
        state[y * width] |= _BORDER
        state[y * width + width - 1] |= _BORDER
    for start in range(len(p)):
        if not state[start] & _WAITING:
            continue
        piece[0], size, done = start, 1, 0
        state[start] ^= _WAITING
        inside, leaves, peak, joint = 0, False, _f(0), _f(0)
        while done < size:
            at, done = piece[_u(done)], done + 1
            inside, peak = inside + ((zone[_u(at)] & HULL) > 0), max(peak, p[_u(at)])
            if state[_u(at)] & _BORDER:
                leaves = True
                continue
            for row in range(3):
                for column in range(3):
                    j = _u(at + (row - 1) * width + column - 1)
                    if state[j] & _BESIDE:
                        joint = max(joint, p[j])
                    if state[j] & _WAITING:
                        piece[_u(size)], size = j, size + 1
                        state[j] ^= _WAITING
        touches = joint >= JOINED * peak
        apart = _INSIDE if inside >= ENCLOSED * size and not leaves else _NEIGHBOUR
        sort = (_LEAVING if leaves else _ENDING) if touches else apart
        letters += sort == _INSIDE and size >= SPECK
        for n in range(size):
            kind[_u(piece[n])] = sort
    return kinds, letters
