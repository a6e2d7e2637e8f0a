"""What is derived from a whole picture, kept for as long as the picture lives.

A `partwise.Page` keeps its picture, so that only the first search of a part of it pays for all.
"""

import hashlib
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from partwise import _limits
from partwise._features.pyramid import Pyramid, octave_of
from partwise._geometry.zoom import zoomed_planes
from partwise._model.examples import Grey, Picture
from partwise._scoring.swatches import Planes

T = TypeVar("T")

_derived = WeakKeyDictionary[Picture, dict[Hashable, Any]]()
_lock = threading.Lock()


class _Halved(Pyramid):
    def __init__(self, octaves: list[Grey]) -> None:
        self.shape, self.octaves = octaves[0].shape, octaves


def planes_of(picture: Picture, coarsest: int, *, color: bool) -> Planes:
    """Its pyramids, as far as that pyramid level needs them."""
    planes = [picture.grey, *(picture.chroma if color and picture.chroma is not None else ())]
    pyramids = []
    for number, plane in enumerate(planes):
        octaves = [_kept(picture, (number, 0), partial(_last_octave, plane, 1))]
        for halvings in range(1, 1 + octave_of(coarsest)):
            octaves.append(
                _kept(picture, (number, halvings), partial(_last_octave, octaves[-1], 2))
            )
        pyramids.append(_Halved(octaves))
    pyramids[0].contrast = _kept(picture, "contrast", lambda: int(np.ptp(picture.grey)))
    return Planes(pyramids[0], tuple(pyramids[1:]))


def _last_octave(plane: Grey, step: int) -> Grey:
    return Pyramid.for_step(plane, step).octaves[-1]


def zoomed(picture: Picture, zoom: float) -> Picture:
    """At that multiple of its resolution, which it must state unless the zoom is 1.

    Raises:
        PartwiseError: If it would then be over the limit of pixels.
    """
    if zoom == 1:
        return picture

    def made() -> Picture:
        assert picture.dpi
        name = f"the page of {picture.dpi:g} dpi, at the examples' {picture.dpi * zoom:g} dpi,"
        _limits.PIXELS.check(round(picture.grey.size * zoom**2), name)
        chroma = None if picture.chroma is None else zoomed_planes(picture.chroma, zoom)
        return Picture(zoomed_planes(picture.grey, zoom), None, chroma, picture.dpi * zoom)

    return _kept(picture, ("zoom", zoom), made)


def without_dpi(picture: Picture) -> Picture:
    return _kept(picture, "without dpi", partial(replace, picture, dpi=None))


def digest_of(picture: Picture) -> str:
    """Of its grey levels."""

    def made() -> str:
        digest = hashlib.sha256(repr(picture.grey.shape).encode())
        digest.update(np.ascontiguousarray(picture.grey).data)
        return digest.hexdigest()[:16]

    return _kept(picture, "digest", made)


def _kept(picture: Picture, key: Hashable, make: Callable[[], T]) -> T:
    """The value must not refer to the picture, which would then never be freed."""
    with _lock:
        known = _derived.setdefault(picture, {})
    return known[key] if key in known else known.setdefault(key, make())
