"""One open project, and all that its pages can ask of it. It knows nothing of HTTP."""

import base64
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

import partwise
from partwise import PartwiseError
from partwise._studio import pictures
from partwise._studio.actions import Action, AddExample, Context, UseBackbone, unused_color
from partwise._studio.boxing import boxed, patch_around
from partwise._studio.drawings import Drawings, printable
from partwise._studio.project import Project, Step, is_project
from partwise._studio.searching import Activity, Searcher
from partwise._studio.tally import Entry, entries_of, same_objects
from partwise._studio.teaching import LABEL, Teacher, switches_of
from partwise._studio.work import (
    FLOOR,
    Box,
    Changes,
    Item,
    Match,
    Place,
    Point,
    Source,
    Switches,
    Syllabus,
    SymbolClass,
    Work,
)

MODEL_SUFFIX = ".partwise"
# Each class is searched for by itself, so that a mark changes no other.
MOST_CLASSES = 100
# The requests for an explanation that may wait for their turn, as from several tabs.
WAITING = 2
# Seconds between looks at the drawings' files.
WATCH = 2.0
# The pretrained network for photographs, unless another is chosen, and the size of its download.
BACKBONE, BACKBONE_MEGABYTES = "facebook/dinov2-small", 90


class Studio:
    """Threads may share it. Nothing is searched until `searcher.start()`."""

    def __init__(self, path: Path) -> None:
        self.project = Project(path)
        self.drawings = Drawings(self.project)
        self.teacher = Teacher(self.project, self.drawings)
        self.searcher = Searcher(self.project, self.drawings, self.teacher)
        self.notices: list[str] = []  # why files that were named at the start did not open
        self._problems: dict[int, str | None] = {}  # by drawing
        self._checked = 0.0
        self._backbone: str | None = None
        self._explaining, self._asked = threading.Lock(), count()
        self._newest = 0

    def close(self) -> None:
        self.searcher.close()
        self.project.close()

    @property
    def copies(self) -> Path:
        """The folder for dropped files, since a browser does not say where they are."""
        return self.project.path.with_name(f"{self.project.path.name}-drawings")

    def open(self, path: Path) -> int | None:
        """A drawing, whose id is returned; or a saved model, whose classes are added."""
        if path.suffix.lower() == MODEL_SUFFIX:
            self._open_model(path)
            return None
        return self.drawings.open(path, undoable=False)

    def open_copy(self, upload: Path, *, demo: bool = False) -> int | None:
        """Likewise a temporary file, which is moved beside the project unless that has it."""
        if upload.suffix.lower() == MODEL_SUFFIX:
            return self.open(upload)
        if is_project(upload):
            raise PartwiseError(f"{upload} is a project; open it with 'partwise studio {upload}'")
        partwise.Document(upload)  # what cannot be read is not kept
        digest = self.drawings.digest(upload)
        for known in self.project.work.drawings.values():
            is_same = (known.digest, known.name) == (digest, printable(upload.name))
            if is_same and self.drawings.problem(known) is None:
                return self.open(self.drawings.path(known))
        self.copies.mkdir(exist_ok=True)
        names = (f"{upload.stem}{f' ({n})' * (n > 1)}{upload.suffix}" for n in count(1))
        place = next(path for name in names if not (path := self.copies / name).exists())
        return self.drawings.open(Path(shutil.move(upload, place)), undoable=not demo, demo=demo)

    def open_demo(self) -> None:
        from partwise._studio.demo import write_demo

        with tempfile.TemporaryDirectory() as folder:
            write_demo(path := Path(folder, "Demo building.pdf"))
            self.open_copy(path, demo=True)

    def backbone(self) -> str:
        """The one that was chosen, or else the one that the project's own classes have."""
        used = (each.backbone for each in _own_with_backbone(self.project.work))
        return self._backbone or next(used, None) or BACKBONE

    def choose_backbone(self, name: str) -> None:
        """A name on the hub, or a folder. The classes that have another change to it."""
        self._backbone = name = str(Path(name).resolve()) if os.path.isdir(name) else name

        def step(work: Work, _: Iterator[int]) -> Step:
            changed = (msgspec.structs.replace(e, backbone=name) for e in _own_with_backbone(work))
            return Step(f"Use the network {name}", {each.id: each for each in changed})

        self.project.do(step)

    def act(self, action: Action) -> Changes:
        context = Context(self.drawings.page, self._match_at, self.project.keep_file, self.backbone)
        changes = self.project.do(action.prepared(context))
        if isinstance(action, AddExample | UseBackbone):
            self.searcher.set_stopped(False)
        return changes

    def get_ready(self, place: Place, box: Box) -> None:
        """Learn a box while the user types its name."""
        page = self.drawings.page(place)
        patch = patch_around(page, boxed(page, box).box)
        if not self.searcher.preparing:
            self.teacher.sketch((patch,), Switches())

    def check_files(self, *, now: bool = True) -> None:
        """Notice drawings that have moved, changed or come back, and another process's work."""
        if not now and time.monotonic() < self._checked + WATCH:
            return
        self._checked = time.monotonic()
        self.project.refresh()
        problems = {n: self.drawings.problem(e) for n, e in self.project.work.drawings.items()}
        if problems != self._problems:
            mended = any(old and not problems.get(n) for n, old in self._problems.items())
            self._problems = problems
            self.project.announce()
            if mended and not self.searcher.stopped:
                self.searcher.set_stopped(False)

    def state(self, since: int) -> dict[str, Any]:
        """All that a page shows. Only the pages that changed after revision `since` are listed."""
        project, searcher = self.project, self.searcher
        with project.changed:
            work, searches = project.work, dict(project.searches)
            touched, backbone = project.touched_since(since), self.backbone()
            state = {
                "revision": project.revision,
                "undo": project.next_title(back=True),
                "redo": project.next_title(back=False),
                "preparing": searcher.preparing,
                "stopped": searcher.stopped,
                "activity": _shown(searcher.activity),
                "training": _shown(searcher.training),
                "failures": [{**k._asdict(), "cause": v} for k, v in searcher.failures.items()],
            }
        return state | {
            "project": printable(str(project.path)),
            "floor": FLOOR,
            "backbone": {
                "name": backbone,
                "is_folder": Path(backbone).is_absolute(),
                "megabytes": BACKBONE_MEGABYTES if backbone == BACKBONE else None,
            },
            "notices": self.notices,
            "drawings": [
                {"id": n, "name": each.name, "pages": each.pages, "problem": self._problems.get(n)}
                | {"changed": bool(self._problems.get(n)) and self.drawings.has_file(each)}
                for n, each in work.drawings.items()
                if not each.closed
            ],
            "classes": [
                msgspec.structs.asdict(e.shape) | {"version": e.version, "examples": e.examples}
                for e in work.syllabi.values()
            ],
            "regions": work.regions,
            "pages": [
                {
                    "place": place,
                    "versions": {n: e.version for n, e in searches.get(place, {}).items()},
                    "entries": entries_of(work, place, searches.get(place, {})),
                }
                for place in touched
            ],
        }

    def ink(self, place: Place, entry: Entry) -> dict[str, Any]:
        """An entry's ink against its class's nearest example."""
        model = self.teacher.latest(self._syllabus(entry.class_id))
        with self._turn_to_explain():
            why = model.explain(self.drawings.page(place), entry.match.detection(LABEL))
        picture = base64.b64encode(pictures.encoded(why.picture)).decode()
        shares = {"matched": why.matched, "missing": why.missing, "extra": why.extra}
        return {"picture": f"data:image/png;base64,{picture}", **shares}

    def parse(self, place: Place, entry: Entry) -> dict[str, Any] | None:
        """With the point that it is measured from. None if its class has no candidate there."""
        with self._turn_to_explain():
            found, origin = self._candidates(entry.class_id, place, entry.match.box)
        pairs = same_objects([entry.match, *(Match.of(each, "").moved(*origin) for each in found)])
        nearest = min((e for e in pairs if e.first == 0), key=lambda e: e.offset, default=None)
        return nearest and {"parse": asdict(found[nearest.second - 1].parse), "origin": origin}

    @contextmanager
    def _turn_to_explain(self) -> Iterator[None]:
        """One at a time. Those that were skimmed past give up, and free their threads."""
        self._newest = own = next(self._asked)
        while not self._explaining.acquire(timeout=0.1):
            if own < self._newest - WAITING:
                raise PartwiseError("another match has been picked since")
        try:
            yield
        finally:
            self._explaining.release()

    def _match_at(self, class_id: int, place: Place, point: Point) -> Match:
        """The class's best candidate that covers it, or else a box of its example's size."""
        (x, y), page = point, self.drawings.page(place)
        width, height = self._usual_size(self._syllabus(class_id))
        usual = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        tag, reach = boxed(page, usual).tag, max(width, height)  # which refuses blank paper
        with self.searcher.interlude():
            near = x - reach, y - reach, x + reach, y + reach
            found, origin = self._candidates(class_id, place, near)
        matches = (Match.of(each, "").moved(*origin) for each in found)
        if best := next((each for each in matches if each.covers(point)), None):
            return msgspec.structs.replace(best, tag=page.tags([best.box])[0])
        return Match.upright(usual, tag)

    def _usual_size(self, syllabus: Syllabus) -> tuple[float, float]:
        if not syllabus.examples:
            return self.teacher.latest(syllabus).examples(LABEL)[0].size
        left, top, right, bottom = syllabus.examples[0].match.box
        return right - left, bottom - top

    def _candidates(
        self, class_id: int, place: Place, box: Box
    ) -> tuple[list[partwise.Detection], Point]:
        """Those about the box, and the point of the page that they are measured from."""
        syllabus, page = self._syllabus(class_id), self.drawings.page(place)
        model = self.teacher.latest(syllabus)
        if not syllabus.shape.backbone:
            # A screen may pass over a poor candidate.
            return list(model.detect(page, threshold=0, region=box, exact=True)), (0, 0)
        # Given a region, a backbone would still search the whole page.
        patch = patch_around(page, box)
        return list(model.detect(patch.crop().image, threshold=0)), patch.corner

    def _syllabus(self, class_id: int) -> Syllabus:
        work = self.project.work
        return work.syllabi[work.get(SymbolClass, class_id).id]

    def _open_model(self, path: Path) -> None:
        model, name = partwise.load(path), printable(path.name)
        if not 0 < len(model.labels) <= MOST_CLASSES:
            raise PartwiseError(
                f"{name} has {len(model.labels):,} classes, and the studio takes 1 to "
                f"{MOST_CLASSES}; use 'partwise detect', or drop some with 'partwise edit'"
            )
        try:
            model.rename({})
        except PartwiseError:
            raise PartwiseError(f"{name} is built by hand, and cannot learn from marks") from None
        digest = self.project.keep_file(path.read_bytes())

        def step(work: Work, ids: Iterator[int]) -> Step:
            added: dict[int, Item] = {}
            sources = (each.source for each in work.classes.values() if each.source)
            held = {each.label for each in sources if each.file == digest}
            for label in (each for each in model.labels if each not in held):
                source = Source(digest, label, switches := switches_of(model, label))
                threshold = max(FLOOR, model.settings(label)["threshold"])
                named = next(ids), _free_name(label, work), unused_color(work)
                backbone = model.settings(label).get("backbone")
                added[named[0]] = SymbolClass(*named, threshold, switches, source, backbone)
                work = work.changed(added)
            return Step(f"Open {name}", added)

        self.project.do(step)


def _own_with_backbone(work: Work) -> Iterator[SymbolClass]:
    return (each for each in work.classes.values() if each.backbone and not each.source)


def _shown(activity: Activity | None) -> dict[str, Any] | None:
    return activity and {**activity.job._asdict(), "done": activity.done, "step": activity.step}


def _free_name(label: str, work: Work) -> str:
    taken, stem = {e.name.casefold() for e in work.classes.values()}, printable(label)[:190] or "?"
    names = (f"{stem}{f' ({n})' * (n > 1)}" for n in count(1))
    return next(each for each in names if each.casefold() not in taken)
