"""Each class's model, from its examples and its marks."""

import tempfile
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

import partwise
from partwise import PartwiseError
from partwise._studio.boxing import Patch, erased_pixels, patch_of
from partwise._studio.drawings import Drawings
from partwise._studio.project import Project
from partwise._studio.work import (
    Drawing,
    Example,
    Mark,
    Match,
    Place,
    Switches,
    Syllabus,
    SymbolClass,
)

# Every model here has one class, of this name. So renaming a class changes no model.
LABEL = "symbol"
# The sizes that "any size" searches, as factors of the examples'.
SIZES = {"same": (0.8, 1.25), "any": (0.5, 2.0)}
# With more examples than this, `learn` trains on their whole pages, which takes minutes. Further
# ones are taught as marks.
EXAMPLES = 4
# The pages whose lessons a class with a backbone takes at once, since each time it trains again.
# Other classes take one. More need more memory.
PAGES_AT_ONCE = 12


class Teacher:
    """Threads may share it."""

    def __init__(self, project: Project, drawings: Drawings) -> None:
        self._project, self._drawings = project, drawings
        self._latest: dict[int, tuple[str, partwise.Model]] = {}  # with its version
        self._sketch: tuple[object, partwise.Model] | None = None  # with what it is made from
        # Classes with a backbone have a lock of their own, so that no other waits for them.
        self._quick, self._slow, self._sketching = (threading.Lock() for _ in range(3))
        # In the studio a mark holds whatever the model makes of it, so `correct` has no news.
        warnings.filterwarnings("ignore", module=r"partwise\._studio\.(teaching|warming)")

    def is_current(self, syllabus: Syllabus) -> bool:
        return self._latest.get(syllabus.shape.id, [None])[0] == syllabus.version

    def latest(self, syllabus: Syllabus) -> partwise.Model:
        """Without waiting for the newest marks, if the class has been taught at all.

        It never trains a backbone's class: until that is learned, its examples stand in as rigid.
        """
        shape = syllabus.shape
        if latest := self._latest.get(shape.id):
            return latest[1]
        if not shape.backbone:
            return self.taught(syllabus)
        if kept := self.kept(syllabus):
            return self._latest.setdefault(shape.id, ("", model_from(kept[1])))[1]
        return self._learned(shape, []) if shape.source else self._sketch_of(syllabus)

    def kept(self, syllabus: Syllabus) -> tuple[list[int], bytes] | None:
        """The saved model that it would go on from, after the ids of that one's lessons."""
        lessons = [each.id for each in syllabus.lessons]
        return self._project.nearest_model(syllabus.shape.id, syllabus.base, lessons)

    def taught(self, syllabus: Syllabus) -> partwise.Model:
        """Raises `PartwiseError` if an example cannot be read or learned, or a backbone be had."""
        latest = self._latest.get(syllabus.shape.id)
        if latest and latest[0] == syllabus.version:  # whoever holds the lock
            return latest[1]
        with self._slow if syllabus.shape.backbone else self._quick:
            latest = self._latest.get(syllabus.shape.id)
            if not latest or latest[0] != syllabus.version:
                latest = self._latest[syllabus.shape.id] = syllabus.version, self._model(syllabus)
            return latest[1]

    def afresh(self, syllabus: Syllabus, **options: Any) -> partwise.Model:
        """Learned again with these further options of `learn`, and not kept."""
        marks = [each for each in syllabus.lessons if isinstance(each, Mark)]
        model = self._from_examples(syllabus, **options)
        return self._corrected(model, syllabus.shape, list(filter(self._can_teach, marks)))

    def at_once(self, syllabus: Syllabus) -> partwise.Model:
        """A model for a first look.

        Learning from a page searches it, to see how its instances vary. A new class skips that.
        """
        if self.is_current(syllabus) or not is_new(syllabus):
            return self.taught(syllabus)
        return self._sketch_of(syllabus)

    def sketch(self, patches: tuple[Patch, ...], switches: Switches) -> partwise.Model:
        """The last is kept, so one can be made while its class is still being named."""
        with self._sketching:
            if self._sketch is None or self._sketch[0] != (patches, switches):
                crops = [each.crop() for each in patches]
                self._sketch = (patches, switches), _new(crops, switches)
            return self._sketch[1]

    def _sketch_of(self, syllabus: Syllabus) -> partwise.Model:
        examples = syllabus.examples[:EXAMPLES]
        patches = tuple(patch_of(each, self._project.file(each.patch)) for each in examples)
        return self.sketch(patches, syllabus.shape.switches)

    def _model(self, syllabus: Syllabus) -> partwise.Model:
        key = syllabus.shape.id, syllabus.base
        if kept := self.kept(syllabus):
            learned, model = kept[0], model_from(kept[1])
        else:
            learned = [each.id for each in syllabus.lessons if isinstance(each, Example)]
            model = self._from_examples(syllabus)
            self._project.keep_model(*key, learned, file_of(model))
        if new := [e for e in syllabus.lessons if e.id not in learned and self._can_teach(e)]:
            model = self._corrected(model, syllabus.shape, new)
            self._project.keep_model(*key, [*learned, *(each.id for each in new)], file_of(model))
        return model

    def _can_teach(self, lesson: Example | Mark) -> bool:
        """A class must not be lost with one of its drawings."""
        return isinstance(lesson, Example) or self._is_there(lesson.place)

    def _corrected(
        self, model: partwise.Model, shape: SymbolClass, lessons: Sequence[Example | Mark]
    ) -> partwise.Model:
        if shape.backbone and lessons:
            # This raises if the network is missing, which `_after` would blame on the lessons.
            model.detect(Image.new("RGB", (64, 64), "tan"))
        places, step = sorted({e.place for e in lessons}), PAGES_AT_ONCE if shape.backbone else 1
        for some in (places[n : n + step] for n in range(0, len(places), step)):
            pages = {each: self._drawings.page(each) for each in some if self._is_there(each)}
            here = (each for each in lessons if each.place in some)
            model = _after(model, [self._mark(each, pages.get(each.place)) for each in here])
        return model

    def _mark(self, lesson: Example | Mark, page: partwise.Page | None) -> Any:
        """As `correct` takes it. An example needs no page."""
        if isinstance(lesson, Mark):
            return page, lesson.match.detection(LABEL), lesson.right
        if page is not None:
            return page, lesson.match.detection(LABEL), True
        patch = self._patch(lesson)
        return patch.image, Match.upright(patch.box, "").detection(LABEL), True

    def _from_examples(self, syllabus: Syllabus, **options: Any) -> partwise.Model:
        shape, examples = syllabus.shape, sorted(syllabus.examples, key=lambda e: not e.erased)
        # A backbone trains on the pages however few the examples are.
        count = max(EXAMPLES, sum(bool(each.erased or shape.backbone) for each in examples))
        model = self._learned(shape, list(map(self._crop, examples[:count])), **options)
        marks = [self._mark(each, None) for each in examples[count:]]
        return _after(model, marks) if marks else model

    def _learned(
        self, shape: SymbolClass, crops: list[partwise.Crop], **options: Any
    ) -> partwise.Model:
        if not shape.source:
            return _new(crops, shape.switches, shape.backbone, **options)
        model = model_from(self._project.file(shape.source.file))
        others = [each for each in model.labels if each != shape.source.label]
        model = model.drop(others).rename({shape.source.label: LABEL})
        if shape.switches != shape.source.switches:
            model = model.with_ranges(**_ranges(shape.switches))
        return partwise.learn({LABEL: crops}, add_to=model) if crops else model

    def _crop(self, example: Example) -> partwise.Crop:
        if not self._is_there(example.place):
            return self._patch(example)
        page = self._drawings.page(example.place)
        return partwise.Crop(
            page, example.match.box, erased=erased_pixels(example.match.box, example.erased)
        )

    def _patch(self, example: Example) -> partwise.Crop:
        return patch_of(example, self._project.file(example.patch)).crop()

    def _is_there(self, place: Place) -> bool:
        return self._drawings.problem(self._project.work.get(Drawing, place.drawing)) is None


def is_new(syllabus: Syllabus) -> bool:
    return not (syllabus.lessons or syllabus.shape.source or syllabus.shape.backbone)


def switches_of(model: partwise.Model, label: str) -> Switches:
    """The nearest to the class's own ranges."""
    settings = model.settings(label)
    (smallest, largest), usual = settings["scales"], SIZES["same"]
    return Switches(
        "quarter" if settings["quarter_turns"] else "any" if settings["rotate"] else "upright",
        settings["mirror"],
        "any" if smallest < usual[0] or largest > usual[1] else "same",
        settings["color"],
    )


def model_from(file: bytes) -> partwise.Model:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.partwise")).write_bytes(file)
        return partwise.load(path)


def file_of(model: partwise.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.partwise"))
        return path.read_bytes()


def _new(
    crops: list[partwise.Crop], switches: Switches, backbone: str | None = None, **options: Any
) -> partwise.Model:
    options |= {"backbone": backbone} if backbone else {"shape": "rigid"}
    return partwise.learn({LABEL: crops}, color=switches.color, **_ranges(switches), **options)


def _after(model: partwise.Model, lessons: list[Any]) -> partwise.Model:
    """A mark that cannot be learned, such as one on blank paper, counts and teaches nothing."""
    try:
        return model.correct(lessons)
    except PartwiseError:
        for lesson in lessons if len(lessons) > 1 else ():
            model = _after(model, [lesson])
        return model


def _ranges(switches: Switches) -> dict[str, Any]:
    return {
        "rotate": {"upright": 0, "quarter": None, "any": 180}[switches.angle],
        "quarter_turns": switches.angle == "quarter",
        "mirror": switches.mirror,
        "scales": SIZES[switches.size],
    }
