"""Each class's model, from its examples and its marks."""

import tempfile
import threading
import warnings
from itertools import groupby
from pathlib import Path
from typing import Any

import partwise
from partwise import PartwiseError
from partwise._studio.boxing import Patch, erased_pixels, patch_of
from partwise._studio.drawings import Drawings
from partwise._studio.project import Project
from partwise._studio.work import Drawing, Example, Match, Place, Switches, Syllabus, SymbolClass

# Every model here has one class, of this name. So renaming a class changes no model.
LABEL = "symbol"
# The sizes that "any size" searches, as factors of the examples'.
SIZES = {"same": (0.8, 1.25), "any": (0.5, 2.0)}
# With more examples than this, `learn` trains on their whole pages, which takes minutes. Further
# ones are taught as marks.
EXAMPLES = 4


class Teacher:
    """Threads may share it."""

    def __init__(self, project: Project, drawings: Drawings) -> None:
        self._project, self._drawings = project, drawings
        self._latest: dict[int, tuple[str, partwise.Model]] = {}  # with its version
        self._sketch: tuple[object, partwise.Model] | None = None  # with what it is made from
        self._lock, self._sketching = threading.Lock(), threading.Lock()
        # In the studio a mark holds whatever the model makes of it, so `correct` has no news.
        warnings.filterwarnings("ignore", module=r"partwise\._studio\.(teaching|warming)")

    def is_current(self, syllabus: Syllabus) -> bool:
        return self._latest.get(syllabus.shape.id, [None])[0] == syllabus.version

    def latest(self, syllabus: Syllabus) -> partwise.Model:
        """Without waiting for the newest marks, if the class has been taught at all."""
        latest = self._latest.get(syllabus.shape.id)
        return latest[1] if latest else self.taught(syllabus)

    def taught(self, syllabus: Syllabus) -> partwise.Model:
        """Raises `PartwiseError` if an example cannot be read or learned."""
        with self._lock:
            if not self.is_current(syllabus):
                self._latest[syllabus.shape.id] = syllabus.version, self._model(syllabus)
            return self._latest[syllabus.shape.id][1]

    def at_once(self, syllabus: Syllabus) -> partwise.Model:
        """A model for a first look.

        Learning from a page searches it, to see how its instances vary. A new class skips that.
        """
        if self.is_current(syllabus) or not is_new(syllabus):
            return self.taught(syllabus)
        examples = syllabus.examples[:EXAMPLES]
        patches = tuple(patch_of(each, self._project.file(each.patch)) for each in examples)
        return self.sketch(patches, syllabus.shape.switches)

    def sketch(self, patches: tuple[Patch, ...], switches: Switches) -> partwise.Model:
        """The last is kept, so one can be made while its class is still being named."""
        with self._sketching:
            if self._sketch is None or self._sketch[0] != (patches, switches):
                crops = [each.crop() for each in patches]
                self._sketch = (patches, switches), _rigid(crops, switches)
            return self._sketch[1]

    def _model(self, syllabus: Syllabus) -> partwise.Model:
        key, wanted = (syllabus.shape.id, syllabus.base), [each.id for each in syllabus.marks]
        if kept := self._project.nearest_model(*key, wanted):
            learned, model = kept[0], model_from(kept[1])
        else:
            learned, model = [], self._from_examples(syllabus)
            self._project.keep_model(*key, learned, file_of(model))
        # A class must not be lost with one of its drawings.
        new = [e for e in syllabus.marks if e.id not in learned and self._is_there(e.place)]
        # A page at a time, which bounds the memory.
        for place, here in groupby(sorted(new, key=lambda e: e.place), lambda e: e.place):
            page = self._drawings.page(place)
            model = _after(model, [(page, e.match.detection(LABEL), e.right) for e in here])
        if new:
            self._project.keep_model(*key, [*learned, *(each.id for each in new)], file_of(model))
        return model

    def _from_examples(self, syllabus: Syllabus) -> partwise.Model:
        examples = sorted(syllabus.examples, key=lambda each: not each.erased)
        count = max(EXAMPLES, sum(bool(each.erased) for each in examples))
        model = self._learned(syllabus.shape, list(map(self._crop, examples[:count])))
        further = map(self._patch, examples[count:])
        marks = [(e.image, Match.upright(e.box, "").detection(LABEL), True) for e in further]
        return _after(model, marks) if marks else model

    def _learned(self, shape: SymbolClass, crops: list[partwise.Crop]) -> partwise.Model:
        if not shape.source:
            return _rigid(crops, shape.switches)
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
    return not (syllabus.marks or syllabus.shape.source)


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


def _rigid(crops: list[partwise.Crop], switches: Switches) -> partwise.Model:
    return partwise.learn({LABEL: crops}, shape="rigid", color=switches.color, **_ranges(switches))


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
