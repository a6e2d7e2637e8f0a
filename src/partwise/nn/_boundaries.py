"""The boundary between a reconstruction's positive and negative mass, as a minimum cut.

With both maps over their largest value, and b = positive - negative, a labelling of pixels costs

    the negative mass of those labelled positive, and the positive mass of the rest,
    plus ((b(p) + b(q)) / 2)^2 for all neighbours p and q with different labels.

So the cut is free where the two masses balance, and smooths over specks elsewhere.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

Map = NDArray[np.float64]

# SciPy's flows are 32-bit integers. The mass of either sign is scaled to stay within this.
_TOTAL_FLOW = 2**29
_NEIGHBOURS = (np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:])


def boundaries(positive: Map, negative: Map) -> Map:
    """At the pixels on both sides of the cut, the size of the blob map's step across it."""
    blobs, side = positive - negative, positive_side(positive, negative)
    steps = np.zeros((2, *blobs.shape))
    for step, (first, second) in zip(steps, _NEIGHBOURS, strict=True):
        across = np.abs(blobs[first] - blobs[second]) * (side[first] != side[second])
        step[first] = across
        step[second] = np.maximum(step[second], across)
    return np.hypot(*steps)


def positive_side(positive: Map, negative: Map) -> NDArray[np.bool_]:
    """The labelling that costs least."""
    peak = max(positive.max(), negative.max())
    if not peak > 0:
        return np.zeros(positive.shape, bool)
    blobs, pixels = (positive - negative) / peak, np.arange(positive.size).reshape(positive.shape)
    source, sink = np.full_like(pixels, pixels.size), np.full_like(pixels, pixels.size + 1)
    # Mass of both signs at a pixel is paid under either label, so only the excess is an edge.
    edges = [(source, pixels, blobs.clip(min=0)), (pixels, sink, (-blobs).clip(min=0))]
    for first, second in _NEIGHBOURS:
        cost = ((blobs[first] + blobs[second]) / 2) ** 2
        edges += [(pixels[first], pixels[second], cost), (pixels[second], pixels[first], cost)]
    tails, heads, costs = (np.concatenate(each, axis=None) for each in zip(*edges, strict=True))
    capacities = np.rint(costs * (_TOTAL_FLOW / pixels.size)).astype(np.int32)
    ends = tails.astype(np.int32), heads.astype(np.int32)
    graph = csr_array((capacities, ends), shape=(pixels.size + 2,) * 2)

    spare = graph - csgraph.maximum_flow(graph, pixels.size, pixels.size + 1).flow
    reached = csgraph.breadth_first_order(spare > 0, pixels.size, return_predecessors=False)
    return np.isin(pixels, reached)
