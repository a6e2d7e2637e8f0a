"""Physical resolution, in pixels to an inch. None means that no file states one.

A *zoom* is the factor by which a page is enlarged to have the resolution of a class's examples.
"""

from collections import Counter
from collections.abc import Iterable

# Resolutions within this factor are one, as a fax's 204 and a scanner's 200 are. Higher resamples
# fewer pages, and uses up more of the range of sizes that is searched.
SAME = 1.025
# Of two that are further apart than this factor, one is taken to be false.
MAX_ZOOM = 10.0


def zoom_between(page: float | None, examples: float | None) -> float:
    """Exactly 1 where the page is searched as it is."""
    if page is None or examples is None:
        return 1.0
    zoom = examples / page
    return zoom if SAME < max(zoom, 1 / zoom) <= MAX_ZOOM else 1.0


def commonest(stated: Iterable[float | None]) -> float | None:
    """The highest of those that are stated most often."""
    counts = Counter(each for each in stated if each is not None)
    return max(counts, key=lambda each: (counts[each], each), default=None)
