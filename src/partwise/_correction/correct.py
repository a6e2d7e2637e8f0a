"""From marked images to a detector: search the images, and then learn each marked class again."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._correction.pages import Sightings, likeliest, look_over
from partwise._correction.refit import Pupil, example_of
from partwise._correction.tuning import tuned
from partwise._errors import PartwiseError
from partwise._features.leaves import Filters, prepare
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.marks import MarkedImage
from partwise._options import DEFAULT_SCALES
from partwise._progress import tracked
from partwise._search.posed_templates import has_variants
from partwise._threads import in_parallel
from partwise._training.data import clutter
from partwise._training.data.augmentation import Augmenter
from partwise._training.data.examples import Example, from_page
from partwise._training.scorers import roi_features as drills
from partwise._training.scorers.box_prior import proportions_of
from partwise._training.templates.posed import with_posed_templates

# Images that are searched all over. More take longer, and add little.
SEARCHED = 12
# A right mark widens the sizes that its class is sought at by up to this factor.
WIDEST = 2.0


def corrected(detector: Detector, images: Sequence[MarkedImage]) -> Detector:
    """Classes without a mark stay as they are."""
    marked = _marked_classes(detector, images)
    filters = prepare(detector.leaves)
    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        classes, rest = _searched(detector, filters, images, marked)
        taught = _taught(detector, filters, images, classes, rest)
        novices = {label for label in rest if not detector.classes[label].marks}
        detector = tuned(replace(detector, classes=taught), images, rest, novices)
        return detector if has_variants(detector) else with_posed_templates(detector)


def _marked_classes(detector: Detector, images: Sequence[MarkedImage]) -> list[int]:
    names = {each.label for each in detector.classes}
    outlined = {each.label for each in detector.classes if each.is_outlined(detector.ranges)}
    lone = {each.label for each in detector.classes if each.is_lone_drawing}
    for mark in (mark for image in images for mark in image.marks):
        if mark.label not in names:
            raise PartwiseError(f"{mark.name} is of {mark.label!r}; the model has no such class")
        if mark.label in outlined or (mark.angle and mark.label in lone):
            raise PartwiseError(
                f"{mark.name} is of {mark.label!r}, which is verified by its outline, and marks "
                "cannot change that; leave its marks out, or learn it from two or more examples"
            )
    names = {mark.label for image in images for mark in image.marks}
    return [label for label, each in enumerate(detector.classes) if each.label in names]


def _searched(
    detector: Detector, filters: Filters, images: Sequence[MarkedImage], marked: list[int]
) -> tuple[list[ClassModel], dict[int, Sightings]]:
    """The classes with their new marks, and the marked ones' other candidates."""
    scales = detector.ranges.scales
    sizes: dict[str, list[float]] = {each.label: [] for each in detector.classes}
    for mark in (mark for image in images for mark in image.marks):
        left, top, right, bottom = mark.xyxy
        sizes[mark.label].append(math.sqrt(abs((right - left) * (bottom - top))))
    classes = [_widened(each, sizes[each.label], scales) for each in detector.classes]
    piles: dict[int, list[Sightings]] = {label: [] for label in marked}
    whole = np.linspace(0, len(images) - 1, SEARCHED).round()
    for number, image in enumerate(tracked(images, len(images), "Searching the marked images")):
        so_far = replace(detector, classes=tuple(classes))
        marks, rest = look_over(so_far, filters, image, number, number in whole)
        for label in marked:
            classes[label] = replace(classes[label], marks=marks[label])
            if label in rest:
                piles[label] = [likeliest(classes[label], [*piles[label], rest[label]], scales)]
    # Only right marks widen a class for good.
    kept = [
        replace(old, marks=new.marks) for old, new in zip(detector.classes, classes, strict=True)
    ]
    return kept, {
        label: likeliest(kept[label], pile, scales)
        for label, pile in piles.items()
        if kept[label].marks
    }


def _taught(
    detector: Detector,
    filters: Filters,
    images: Sequence[MarkedImage],
    classes: list[ClassModel],
    rest: dict[int, Sightings],
) -> tuple[ClassModel, ...]:
    templates, scales = detector.templates, detector.ranges.scales
    photographic = any(classes[label].photographic for label in rest)
    augmenter = Augmenter(
        [clutter.reference_sheet()], [each.read() for each in images[: 2 * photographic]]
    )

    def start(label: int) -> Pupil:
        both_ways = bool((templates.mirrored & ~templates.posed)[templates.label == label].any())
        shape = _resized(classes[label], scales)
        earlier, rng = len(detector.classes[label].marks), np.random.default_rng(label)

        def drill(examples: list[Example], views: int) -> drills.Drill:
            mirrored = [replace(each, mirrored=True) for each in examples if both_ways]
            stages = drills.stage_views(
                filters, augmenter, [*examples, *mirrored], shape.resolution, views, rng
            )
            return drills.drill(shape.trained, stages, rng)

        return Pupil(shape, earlier, rest[label], drill, scales)

    pupils = list(tracked(in_parallel(start, rest), len(rest), "Learning the marks"))
    surest = [each.surest() for each in pupils]
    adopted: list[list[Example]] = [[] for _ in pupils]
    for number in np.unique(np.concatenate([each.image for each in surest])).tolist():
        grey = images[number].read()
        for own, each in zip(adopted, surest, strict=True):
            own += [from_page(0, grey, box) for box in each.xyxy[each.image == number]]
    finished = in_parallel(lambda n: pupils[n].finish(adopted[n]), range(len(pupils)))
    taught = dict(zip(rest, tracked(finished, len(rest), "Learning scores"), strict=True))
    return tuple(taught.get(label, each) for label, each in enumerate(classes))


def _resized(shape: ClassModel, scales: tuple[float, float]) -> ClassModel:
    """With the sizes and proportions of its right marks too."""
    if not (right := [each.exemplar for each in shape.marks if each.right]):
        return shape
    proportions = proportions_of([example_of(each) for each in (*shape.exemplars, *right)])
    shape = replace(shape, proportions=replace(proportions, trust=shape.proportions.trust))
    return _widened(shape, (each.size for each in right), scales)


def _widened(shape: ClassModel, sizes: Iterable[float], scales: tuple[float, float]) -> ClassModel:
    """Sizes that `scales` was chosen to reach are not reached for again."""
    sizes, own = list(sizes), [each.size for each in shape.exemplars]
    down, up = np.maximum(1, (DEFAULT_SCALES[0] / scales[0], scales[1] / DEFAULT_SCALES[1]))
    smallest = max(min(sizes, default=np.inf) * down, min(own) / WIDEST, 1.0)
    largest = min(max(sizes, default=0) / up, max(own) * WIDEST)
    return replace(
        shape, smallest=min(shape.smallest, smallest), largest=max(shape.largest, largest)
    )
