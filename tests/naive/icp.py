"""Fitting one outline, a point at a time, in complex float64."""

import numpy as np
from scipy import ndimage

from partwise._scoring import icp as f
from partwise._scoring.outlines import GRID, RIM


def levels(image, points):
    places = np.array([np.imag(points), np.real(points)]) - 0.5
    return ndimage.map_coordinates(image.astype(float), places, order=1, mode="nearest")


def waves(points, half):
    def cosine(t, order):
        return np.cos(order * np.arccos(t * (t * t / 2 - 1.5)))

    y, x = points.imag[..., None] / half, points.real[..., None] / half
    return cosine(y, f.WAVES[:, 0]) * cosine(x, f.WAVES[:, 1])


def bent(points, half, shape):
    right, lower = shape[f.BEND : f.BEND + 2 * len(f.WAVES)].reshape(2, -1)
    return points + waves(points, half) @ (right + 1j * lower)


def ramp(value, ends):
    return np.interp(value, ends, (0, 1))


def edge(image, point, normal, far, signed):
    """How far along the normal it is, how steep, and how well aligned."""
    steps = np.arange(-far, far + 1)
    rise = levels(image, point + (steps + 1) * normal) - levels(image, point + (steps - 1) * normal)
    rise = (rise if signed else abs(rise)).round(9)
    favoured = rise * (1 - f.NEARNESS * (steps / (far + 1)) ** 2)
    k = favoured.argmax() if favoured.max() > 0 else far
    offset, steep = float(steps[k]), max(rise[k], 0)
    if 0 < k < 2 * far:
        before, after = rise[k - 1], rise[k + 1]
        offset += (after - before) / 2 / max(2 * steep - before - after, abs(after - before) + 1e-3)
    askew = np.ptp(levels(image, point + (offset + np.array([-1.5j, 1.5j])) * normal)) / 1.5
    return offset, steep, ramp(steep**2 / (steep**2 + askew**2 + 1e-3), f.ALIGNED)


def fit(image, outlines, o, centre, turn, mirrored, reach, signed):
    """The centre, the turn, and the four figures of `Agreement`."""
    x, y, nx, ny, slopes = outlines.points[o, :, : outlines.used[o]].astype(float)
    flip, half = -1 if mirrored else 1, outlines.sides[o].max() / 2 + RIM
    points, normals, shape = flip * x + 1j * y, flip * nx + 1j * ny, np.zeros(f.UNKNOWNS)
    bends = waves(points, half).T
    moves = [1, 1j, points / half, 1j * points / half, normals, *bends, *(1j * bends), 0]
    terms = np.array([(move * normals.conj()).real for move in moves])

    for step, share in enumerate((*f.ROUNDS, 0)):
        far = int(np.clip(round(share * reach), f.NEAREST, f.FARTHEST))
        placed = centre + turn * (bent(points, half, shape) + shape[f.SWELL] * normals)
        looks = [
            edge(image, *each, far, signed) for each in zip(placed, turn * normals, strict=True)
        ]
        offset, steep, good = np.transpose(looks)
        inside = placed == placed.real.clip(0, image.shape[1]) + 1j * placed.imag.clip(
            0, len(image)
        )
        good *= inside
        contrast = (good @ steep**2 + 1e-3) / (good @ (steep * slopes) + 1e-3)
        good *= ramp(steep / (contrast * slopes + 1e-3), f.STEEP)
        if step == len(f.ROUNDS) or (step == f.RIGID and good.mean() < f.HOPELESS):
            break
        free = slice(f.POSE if step < f.RIGID else None)
        curvature = (terms[free] * good) @ terms[free].T + np.diag(f._STIFFNESS[free])
        change = np.linalg.solve(curvature, (terms @ (good * offset) - f._STIFFNESS * shape)[free])
        centre, turn = (
            centre + turn * complex(*change[:2]),
            turn * (1 + complex(*change[2:4]) / half),
        )
        shape[f.POSE : len(change)] += change[f.POSE :]

    found = np.where(inside, good / (1 + (offset / f.TOLERANCE) ** 2), f.UNSEEN).mean()
    places = (np.arange(GRID) + 0.5) * 2 * half / GRID - half
    seen = levels(image, centre + turn * bent(places + 1j * places[:, None], half, shape))
    edges = ramp(2 * np.hypot(*np.gradient(seen)) / contrast, f.STRAY)[outlines.flat[o][:, ::flip]]
    stray = edges.sum() * half / GRID / max(1, outlines.length[o])
    return centre, turn, found, stray, (f._STIFFNESS * shape**2)[f.BEND :].sum() / len(x), contrast
