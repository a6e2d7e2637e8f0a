"""What a command says when it finds nothing: what came closest, and which option would match.

Each piece of advice comes from a real search, of one image, or of a part of it if that is large.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partwise._api import Model
from partwise._batch.jobs import Job
from partwise._errors import PartwiseError
from partwise._io.batches import Source
from partwise._kinds.protocol import Query
from partwise._model.detector import Detector
from partwise._model.examples import WHITE, Picture
from partwise._model.poses import HALF_TURN, MAX_SCALE, Ranges
from partwise._options import DEFAULT_THRESHOLD, Box, spelled
from partwise._results import Detection, Detections
from partwise._search.posed_templates import wanted_templates

# The closest is sought in up to this many images, spread over the batch,
IMAGES = 5
# and in no further one once they have this many pixels.
IMAGE_PIXELS = 10_000_000
# Each wider search takes this many pixels about the closest. An A4 page at 300 dpi has 8.7 million.
TRIED_PIXELS = 9_000_000
# It takes fewer if it has more than this many poses of the examples,
FEW_POSES = 300
# and is left out beyond this many, each of which takes a millisecond to prepare.
MOST_POSES = 4000
# The sizes that are tried, which cover a PDF at the wrong resolution. Smaller cost much more.
SCALES = (0.35, 4.5)
# The advised sizes reach this factor each way from the best match's.
SCALE_MARGIN = 1.2
# A match within this many degrees of a quarter turn is at one.
SKEW = 4.0


class _Closest(NamedTuple):
    source: Source
    picture: Picture
    found: Detection | None

    @property
    def confidence(self) -> float:
        return self.found.confidence if self.found else -1.0


class _Trial(NamedTuple):
    """A search that differs from the user's in one way."""

    how: str  # as in "it matches at another angle"
    advice: Callable[[Detections], str]  # from its matches
    model: Model
    picture: Picture
    query: Query


def near_misses(job: Job, images: list[Source]) -> Iterator[str]:
    """Lines for standard error. `images` are those that were searched, in vain."""
    # On this machine, which need not have the GPU of a cluster's workers.
    query = job.model._query(**{**(job.options or {}), "device": "cpu"})
    if not job.model.labels or not (each := list(_closest_in_each(job, images, query))):
        return
    closest = max(each, key=lambda one: one.confidence)
    among = "" if len(each) == len(images) else f" in {len(each)} of the {len(images):,} images"
    if not (found := closest.found):
        yield f"nothing was found, and nothing came close{among}"
    else:
        yield (
            f"nothing was found; the closest{among} is {found.label!r}, with a confidence of "
            f"{_floored(found.confidence)}, at {spelled(map(round, found.xyxy))} in "
            f"{closest.source.name}"
        )
    if found and found.confidence >= DEFAULT_THRESHOLD:
        whose = f"{found.label}=" if query.by_label else ""
        yield f"--threshold {whose}{_floored(found.confidence)} would report it"
    elif isinstance(job.model._data, Detector) and query.level is None:
        yield from _advice(job.model, job.model._data, closest, query, job.model_file is not None)


def _closest_in_each(job: Job, images: list[Source], query: Query) -> Iterator[_Closest]:
    anything, pixels = query._replace(threshold=0.0, by_label=None, max_count=1), 0
    for number in np.unique(np.linspace(0, len(images) - 1, IMAGES).round().astype(int)):
        with suppress(PartwiseError, MemoryError):  # the run itself has succeeded
            picture = images[number].read(job.dpi, color=job.model._kind.sees_color)
            found = job.model._detect(picture, anything)
            yield _Closest(images[number], picture, found[0] if found else None)
            if (pixels := pixels + picture.grey.size) >= IMAGE_PIXELS:
                return


def _advice(
    model: Model, data: Detector, closest: _Closest, query: Query, saved: bool
) -> Iterator[str]:
    # A wider search has more chances to err, so a low threshold would give false hope.
    query = query._replace(threshold=max(query.threshold, DEFAULT_THRESHOLD), max_count=None)
    matches, failed, untried, partly = [], [], [], False
    for trial in _trials(model, data, closest.picture, query, saved):
        try:
            poses = len(wanted_templates(data.classes, _ranges(data, trial.query)).key)
            if poses > MOST_POSES:
                untried.append(trial.how)
                continue
            window = _window(
                closest, query.region, TRIED_PIXELS * min(1, FEW_POSES / max(poses, 1))
            )
            found = trial.model._detect(trial.picture, trial.query._replace(region=window))
        except (PartwiseError, MemoryError):
            untried.append(trial.how)
            continue
        partly |= window != query.region
        if not found:
            failed.append(trial.how)
            continue
        best = found[0]
        line = (
            f"{best.label!r} matches {trial.how}, with a confidence of {_floored(best.confidence)} "
            f"at {spelled(map(round, best.xyxy))}; {trial.advice(found)}"
        )
        matches.append((-best.confidence, line))
    yield from (line for _, line in sorted(matches))
    if failed and not matches:
        where = f"{'that part of ' * partly}{closest.source.name}"
        yield f"nothing in {where} matches {_listed(failed)}"
    if untried and not matches:
        yield f"it would take too long to see whether anything matches {_listed(untried)}"


def _trials(
    model: Model, data: Detector, picture: Picture, query: Query, saved: bool
) -> Iterator[_Trial]:
    """`saved` is whether the model was learned by another command."""
    ranges, learn = _ranges(data, query), "learn it" if saved else "try"
    if ranges.rotate < HALF_TURN:
        turned = query._replace(rotate=HALF_TURN, quarter_turns=False)
        yield _Trial("at another angle", _angle_advice, model, picture, turned)
    scales = min(SCALES[0], ranges.scales[0]), max(SCALES[1], ranges.scales[1])
    if scales != ranges.scales:
        yield _Trial("at another size", _size_advice, model, picture, query._replace(scales=scales))
    theirs = {model.settings(label)["dpi"] for label in model.labels} - {None, picture.dpi}
    if picture.dpi and theirs:
        wrong = (
            f"the examples state {min(theirs):.0f} dpi and the page {picture.dpi:.0f}, so one is "
            "wrong: save that file with its true resolution"
        )
        yield _Trial("pixel for pixel", lambda _: wrong, model, replace(picture, dpi=None), query)
    if not ranges.mirror:
        flipped = query._replace(mirror=True)
        yield _Trial("as a mirror image", lambda _: "try --mirror", model, picture, flipped)
    if data.signed:
        negative, advice = (
            replace(picture, grey=WHITE - picture.grey),
            f"{learn} with --either-polarity",
        )
        yield _Trial("with light and dark swapped", lambda _: advice, model, negative, query)
    if data.sees_color:
        classes = (replace(c, calibration=replace(c.calibration, color=0.0)) for c in data.classes)
        blind = Model(replace(data, classes=tuple(classes)))
        asked = any(each.color for each in data.classes)
        remedy = f"{learn} without --color" if asked else "add an example in that colour"
        yield _Trial("in another colour", lambda _: remedy, blind, picture, query)


def _angle_advice(found: Detections) -> str:
    at_quarters = Ranges((1, 1), quarter_turns=True).beyond(found.angle).max() <= SKEW
    return "try --quarter-turns" if at_quarters else "try --rotate 180"


def _size_advice(found: Detections) -> str:
    scale = found[0].scale
    least, most = np.clip([scale / SCALE_MARGIN, scale * SCALE_MARGIN], 1 / MAX_SCALE, MAX_SCALE)
    return f"it is {scale:.2g} times the size, so try --scales {least:.2g}:{most:.2g}"


def _ranges(data: Detector, query: Query) -> Ranges:
    return data.ranges.changed(query.scales, query.rotate, query.mirror, query.quarter_turns)


def _window(closest: _Closest, region: Box | None, pixels: float) -> Box | None:
    """The region, or as much of it about the closest detection as has that many pixels."""
    size = closest.picture.grey.shape[::-1]
    low, high = np.reshape(region or (0, 0, *size), (2, 2)).clip(0, size)
    if (share := pixels / np.prod(high - low)) >= 1:
        return region
    half = (high - low) * math.sqrt(share) / 2
    aim = np.mean(closest.found.corners if closest.found else (low, high), axis=0)
    centre = aim.clip(low + half, high - half)
    left, top, right, bottom = np.concatenate([centre - half, centre + half]).tolist()
    return left, top, right, bottom


def _floored(confidence: float) -> str:
    """Rounded down, so that it is a threshold that the detection reaches."""
    return f"{math.floor(100 * confidence) / 100:g}" if confidence >= 0.01 else "under 0.01"


def _listed(ways: list[str]) -> str:
    *most, last = ways
    return f"{', '.join(most)} or {last}" if most else last
