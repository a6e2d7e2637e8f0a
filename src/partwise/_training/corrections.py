"""Learning from marks. Each is stored in its class, with the candidates on it.

A rigid class takes a right mark as one more example, and a wrong one as a counter-example. Scorers
that were trained are trained again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._errors import PartwiseError
from partwise._geometry.boxes import Boxes, ious
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.editing import with_classes, with_replaced
from partwise._model.examples import Chroma
from partwise._model.marks import Mark, MarkedImage, StoredMark
from partwise._options import DEFAULT_SCALES
from partwise._pipeline.detect import Pipeline, tiles_of
from partwise._pipeline.pictures import digest_of
from partwise._progress import tracked
from partwise._scoring.foveated_crops import foveated_crops
from partwise._scoring.priors import box_log_likelihood
from partwise._scoring.swatches import Planes
from partwise._search.candidates import Candidates
from partwise._search.config import UNSCREENED
from partwise._threads import in_parallel
from partwise._training.classes import box_prior_of, scored_by_ink
from partwise._training.config import TrainConfig
from partwise._training.data.config import DataConfig
from partwise._training.data.examples import (
    DETAILED_SIZE,
    EXEMPLAR_SIZE,
    check_not_blank,
    exemplar_of,
    from_exemplar,
    from_pose,
)
from partwise._training.data.ground import without_ground
from partwise._training.data.scenes import Kind, Scene
from partwise._training.data.training_set import (
    Options,
    TrainingSet,
    prepare_training_set,
)
from partwise._training.fit import fit_scorers
from partwise._training.holding import Broken, box_of, broken_marks, ranges_of
from partwise._training.marked_pages import check_inside, marked_for
from partwise._training.scorers.config import (
    CnnConfig,
    HeadConfig,
    ScorerConfig,
    SelfTrainingConfig,
)
from partwise._training.scorers.marks import NO_CANDIDATES, keeping, likeliest_on
from partwise._training.scorers.mining import ON
from partwise._training.styles import (
    aligned,
    marked_styles,
    with_ink,
    with_marked_styles,
    without_marked_styles,
)
from partwise._training.templates.config import PosedConfig
from partwise._training.templates.posed import posed_templates, with_posed_templates, without_marked

# A right mark widens the sizes that its class is sought at by up to this factor.
WIDEST = 2.0
# Of a longer page, scorers are trained on a square of this side around its last mark, in pixels.
# Larger holds more negatives, and takes longer.
MINED_SIDE = 4096
# Less of everything than a first training has, since the old weights stand for that.
CORRECTING = TrainConfig(
    data=DataConfig(max_pages=12, drawn_sheets=2, scrambled_sheets=1, validation_per_class=24),
    scorers=ScorerConfig(
        head=HeadConfig(samples=100, photograph_samples=200, decay=3e-4),
        self_training=SelfTrainingConfig(
            kept=(1000, 3000), rounds=1, pseudo_labelled=0.3, max_pseudo_labels=30
        ),
        cnn=CnnConfig(from_scratch=False),
    ),
)


def corrected(
    detector: Detector, images: Sequence[MarkedImage], config: TrainConfig = CORRECTING
) -> tuple[Detector, list[str]]:
    """With a message for each new mark that does not hold. Classes without marks do not change."""
    marks, names = [m for image in images for m in image.marks], {c.label for c in detector.classes}
    if unknown := [mark for mark in marks if mark.label not in names]:
        mark = unknown[0]
        raise PartwiseError(f"{mark.name} is of {mark.label!r}; the model has no such class")
    names, messages = {mark.label for mark in marks}, []
    groups: dict[tuple[float | None, bool], list[int]] = {}
    for number, each in enumerate(detector.classes):
        if each.label in names:
            groups.setdefault((each.dpi, each.dpi_is_sure), []).append(number)
    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        for numbers in groups.values():
            own = marked_for([detector.classes[n] for n in numbers], images)
            detector, broken = _corrected(detector, numbers, own, config)
            messages += [each.message for each in broken]
    return detector, messages


def _corrected(
    detector: Detector, numbers: list[int], images: Sequence[MarkedImage], config: TrainConfig
) -> tuple[Detector, list[Broken]]:
    """The marks are of the classes `numbers`, and the images are at their resolution."""
    marked, digests = _with_marks(with_classes(detector, numbers), images)
    sought = [each for n in numbers for each in marked_styles(detector.classes[n])]
    detector = _restyled(detector, dict(zip(numbers, marked, strict=True)), sought)
    trained = [n for n in numbers if (c := detector.classes[n]).marks and c.is_trained]
    if trained:
        detector = _retrained(detector, trained, images, digests, config)
    broken = broken_marks(detector, images)
    # A style may explain a right mark, and yet not propose it. Such a mark is sought itself.
    if unproposed := _stored_as(broken, digests, detector):
        classes_of = {n: detector.classes[n] for n in numbers}
        sought = [each for shape in classes_of.values() for each in marked_styles(shape)]
        detector = _restyled(detector, classes_of, [*sought, *unproposed])
        broken = broken_marks(detector, images)
    return detector, broken


def _retrained(
    detector: Detector,
    numbers: list[int],
    images: Sequence[MarkedImage],
    digests: list[str],
    config: TrainConfig,
) -> Detector:
    """With the scorers of these classes trained on their marks."""
    # Styles and counter-examples have changed what is found on a rigid class's marks.
    if inked := [n for n in numbers if detector.classes[n].ink]:
        detector = with_replaced(
            detector, inked, _searched_again(with_classes(detector, inked), images)
        )
    classes, options = (
        [detector.classes[n] for n in numbers],
        Options(0, detector.ranges, config=config),
    )
    return fit_scorers(detector, numbers, _training_set(classes, images, digests, options))


def _searched_again(detector: Detector, images: Sequence[MarkedImage]) -> Detector:
    """With new candidates on its marks. They keep their order, by which styles know them."""
    labels, classes = {each.label for each in detector.classes}, []
    own = [each._replace(marks=[m for m in each.marks if m.label in labels]) for each in images]
    searched, _ = _with_marks(detector, [each for each in own if each.marks])
    for shape, again in zip(detector.classes, searched, strict=True):
        latest = {(each.image, each.place.tobytes()): each for each in again.marks}
        marks = (latest.get((each.image, each.place.tobytes()), each) for each in shape.marks)
        classes.append(replace(shape, marks=tuple(marks)))
    return replace(detector, classes=tuple(classes))


def _restyled(
    detector: Detector, classes: dict[int, ClassModel], sought: list[StoredMark]
) -> Detector:
    """With these classes in their places, of which the rigid ones seek the marks that they need."""
    search, every = (detector.ranges, detector.signed), list(detector.classes)
    for number, shape in classes.items():
        if shape.rigid and not shape.ink:
            shape = scored_by_ink(shape, with_ink(shape, *search)[0].ink)
        every[number] = with_marked_styles(shape, *search, sought) if shape.ink else shape
    known, posed = without_marked(detector, list(classes)), PosedConfig()
    templates = posed_templates(detector.leaves, every, detector.ranges, known, posed)
    return replace(detector, classes=tuple(every), template_set=templates)


def _stored_as(broken: list[Broken], digests: list[str], detector: Detector) -> list[StoredMark]:
    """The right marks among them, as their rigid classes store them, that are not sought yet."""
    return [
        stored
        for image, mark, _ in broken
        for shape in detector.classes
        for stored in (
            shape.marks if shape.ink and mark.right and shape.label == mark.label else ()
        )
        if stored.image == digests[image]
        and ious(box_of(mark).enclosing, np.array([stored.place], float)) > ON
        and stored not in marked_styles(shape)
    ]


def _with_marks(
    detector: Detector, images: Sequence[MarkedImage]
) -> tuple[list[ClassModel], list[str]]:
    """The classes with their marks stored, of which none is sought yet; and each image's digest."""
    marks, scales = [m for image in images for m in image.marks], detector.ranges.scales
    # A style knows its mark by its number, which changes as marks replace one another.
    classes, searched, digests = list(map(without_marked_styles, detector.classes)), [], []
    for shape in detector.classes:
        sizes = (box_of(each).size[0] for each in marks if each.label == shape.label)
        searched.append(_widened(shape, sizes, scales))
    ranges = ranges_of(marks, detector.ranges)
    sought = with_posed_templates(replace(detector, classes=tuple(searched), ranges=ranges))
    # Screening takes whole tiles, and may pass over what is marked.
    pipeline = Pipeline(sought, UNSCREENED)

    for image in tracked(images, len(images), "Searching at the marks"):
        picture = image.read(color=True)
        digests.append(digest := digest_of(picture))
        planes = pipeline.planes(picture)
        work = [
            (pipeline, planes, picture.chroma, image.name, digest, mark) for mark in image.marks
        ]
        for place, stored in in_parallel(lambda each: _stored(*each), work):
            for label, new in stored.items():
                old = classes[label].marks
                # The last word on a detection stands.
                kept = (
                    m
                    for m in old
                    if m.image != digest or ious(place, np.array([m.place], float)) <= ON
                )
                classes[label] = replace(classes[label], marks=(*kept, *new))
    return [_resized(each, scales) for each in classes], digests


def _stored(
    pipeline: Pipeline, planes: Planes, chroma: Chroma | None, name: str, digest: str, mark: Mark
) -> tuple[Boxes, dict[int, tuple[StoredMark, ...]]]:
    """A mark's upright box, and what each class of its label stores of it.

    Of merged classes, each stores a wrong mark, and the one that likes it best a right one.
    """
    box, classes, image = box_of(mark), pipeline.detector.classes, planes.grey
    check_inside(mark, name, image.shape)
    place = box.enclosing
    example = from_pose(0, image.octaves[0], box.pose, box.sides[0], chroma)
    if mark.right:
        check_not_blank(f"the box of {mark.name}", example)
    crop = foveated_crops(image, box.pose, box.sides)[0]
    tiles = tiles_of(image, pipeline.searches, place[0])
    # A right mark's colour becomes one of its class's, and so will cost nothing.
    near = (
        pipeline.scored(image, tile) if mark.right else pipeline.scored_in_color(planes, tile)
        for tile in tiles
    )
    found = Candidates.concatenate([Candidates.empty(), *near])

    search = pipeline.detector.ranges, pipeline.detector.signed
    stored, liking = dict[int, tuple[StoredMark, ...]](), {}
    for label, shape in ((n, each) for n, each in enumerate(classes) if each.label == mark.label):
        own, prior = likeliest_on(place, label, found), shape.box_prior
        if pipeline.detector.ranges.widest_angle and not (mark.right or shape.rigid):
            # Once it is doubtful, a search tries it at those too.
            others = pipeline.at_other_quarters(image, own[:1])
            own = likeliest_on(place, label, Candidates.concatenate([own, others]))
        usual = box_log_likelihood(prior.mean, prior.deviation, box.sides)[0]
        liking[label] = own.odds.max(initial=-np.inf), usual
        exemplar = exemplar_of(example, DETAILED_SIZE if shape.rigid else EXEMPLAR_SIZE)
        if shape.rigid and mark.right:
            [exemplar] = aligned(shape.exemplars[0], [without_ground(exemplar)], *search)
        bare = StoredMark(
            mark.right, digest, place[0].astype(np.float32), exemplar, crop, *NO_CANDIDATES
        )
        stored[label] = (keeping(bare, shape, own) if shape.linear_head else bare,)
    best = max(liking, key=liking.__getitem__)
    return place, {n: each if n == best or not mark.right else () for n, each in stored.items()}


def _resized(shape: ClassModel, scales: tuple[float, float]) -> ClassModel:
    """With the sizes and proportions of its right marks too."""
    if not (right := [each.exemplar for each in shape.marks if each.right]):
        return shape
    shape = replace(shape, box_prior=box_prior_of([*shape.exemplars, *right]))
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


def _training_set(
    classes: list[ClassModel], images: Sequence[MarkedImage], digests: list[str], options: Options
) -> TrainingSet:
    """The exemplars are its examples, and some of the marked images its partly labelled pages."""
    examples = [
        [from_exemplar(label, *each) for each in enumerate(shape.exemplars)]
        for label, shape in enumerate(classes)
    ]
    data = prepare_training_set([], [], options, [], examples, [each.rigid for each in classes])
    chosen = np.unique(np.linspace(0, len(images) - 1, options.config.data.max_pages).round())
    pages = [_scene(classes, images[n], digests[n]) for n in chosen.astype(int)]
    photographs = [each.read() for each in pages[: 2 * data.photographic]]
    augmenter = replace(data.augmenter, photographs=photographs)
    return replace(data, scenes=[*pages, *data.scenes], augmenter=augmenter)


def _scene(classes: list[ClassModel], image: MarkedImage, digest: str) -> Scene:
    def places(shape: ClassModel, right: bool) -> Boxes:
        here = [each.place for each in shape.marks if (each.image, each.right) == (digest, right)]
        return np.array(here, float).reshape(-1, 4)

    right = [places(shape, True) for shape in classes]
    labels = np.repeat(np.arange(len(classes)), list(map(len, right)))
    rejected = {label: places(shape, False) for label, shape in enumerate(classes)}
    boxes = np.concatenate(right)
    scene = Scene(
        Kind.PARTLY_LABELLED,
        lambda: image.read().grey,
        boxes,
        labels,
        rejected=rejected,
        original=image.read,
    )
    size = np.array(image.read().grey.shape[::-1])
    if size.max() <= MINED_SIDE:
        return scene
    last = (size - MINED_SIDE).clip(0)
    left, top = np.subtract(image.marks[-1].xyxy[:2], MINED_SIDE / 2).clip(0, last).astype(int)
    return scene.within(left, top, MINED_SIDE)
