"""The files of a project's drawings: where each is, whether it is the same, and its pages."""

import hashlib
import math
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from msgspec.structs import replace

import partwise
from partwise import PartwiseError
from partwise._studio.project import Project, Step
from partwise._studio.work import Drawing, Item, Place, Work

# The pages that were used last are kept while they have fewer pixels than this in all. More makes
# going back to a page quicker, and takes up to six bytes a pixel.
KEPT_PIXELS = 150_000_000
KEPT_PAGES = 12


def printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="replace").decode()


class Drawings:
    """Threads may share it."""

    def __init__(self, project: Project) -> None:
        self._project, self._folder = project, project.path.resolve().parent
        self._digests: dict[Path, tuple[tuple[int, ...], str]] = {}
        self._documents: dict[int, partwise.Document] = {}
        self._pages: dict[Place, partwise.Page] = {}  # the last that was used comes last
        self._lock = threading.RLock()
        self.viewed: Place | None = None  # which is kept whatever else is used

    def open(
        self, path: Path, *, undoable: bool, demo: bool = False, keep_marks: bool = False
    ) -> int:
        """Add a file, or tell the project where one that it has lost is now. Returns its id.

        A new version of a drawing closes the old one, and with `keep_marks` takes over its work.
        """
        pages, digest = len(partwise.Document(path)), self.digest(path)
        name, paths, opened = printable(path.name), self._spellings(path), []

        def step(work: Work, ids: Iterator[int]) -> Step:
            if known := self._known(work, path, digest):
                opened.append(known.id)
                again = replace(known, paths=paths, closed=False)
                return Step(f"Open {known.name}" if known.closed else None, {known.id: again})
            opened.append(next(ids))
            changes = _without_demo(work)
            old = next((e for e in work.drawings.values() if self._is_replaced(e, path)), None)
            new = Drawing(opened[0], old.name if old else _unique(name, work), paths, digest, pages)
            if old:
                changes[old.id] = replace(old, closed=True)
                changes |= _moved_work(work, old, new) if keep_marks else {}
            changes[new.id] = replace(new, demo=demo)
            return Step(f"Open {name}" if undoable or len(changes) > 1 else None, changes)

        self._project.do(step)
        return opened[0]

    def _known(self, work: Work, path: Path, digest: str) -> Drawing | None:
        """The drawing that is this very file; or else one with its contents, whose file is lost."""
        alike = [each for each in work.drawings.values() if each.digest == digest]
        lost = [each for each in alike if self.problem(each)]
        # A copy beside its original, such as a typical floor's, is a drawing of its own.
        same = [each for each in alike if each not in lost and self.path(each).samefile(path)]
        return next(iter(same + lost), None)

    def renew(self, id: int, *, keep_marks: bool) -> int:
        """Open what a changed drawing's file is now."""
        drawing = self._project.work.get(Drawing, id)
        path = next(filter(os.path.isfile, self.paths(drawing)), self.paths(drawing)[-1])
        return self.open(path, undoable=True, keep_marks=keep_marks)

    def problem(self, drawing: Drawing) -> str | None:
        """Why its file cannot be used, if it cannot."""
        try:
            self.path(drawing)
        except PartwiseError as error:
            return printable(str(error))
        return None

    def path(self, drawing: Drawing) -> Path:
        """Raises `PartwiseError` if its file has moved or changed."""
        paths = self.paths(drawing)
        if not (present := list(filter(os.path.isfile, paths))):
            raise PartwiseError(f"{drawing.name} has moved: it is no longer at {paths[-1]}")
        for path in present:
            if self.digest(path) == drawing.digest:
                return path
        raise PartwiseError(f"{drawing.name} has changed since it was opened, at {present[0]}")

    def has_file(self, drawing: Drawing) -> bool:
        """Changed or not."""
        return any(map(os.path.isfile, self.paths(drawing)))

    def paths(self, drawing: Drawing) -> list[Path]:
        """Where it may be: it may have moved with the project, or the project without it."""
        names = (os.fsdecode(unquote_to_bytes(each)) for each in drawing.paths)
        paths, here = [Path(os.path.normpath(self._folder / each)) for each in names], Path.cwd()
        # Exports name the files so, and should not tell a client more of this computer than that.
        return [each.relative_to(here) if each.is_relative_to(here) else each for each in paths]

    def document(self, drawing: Drawing) -> partwise.Document:
        with self._lock:
            path, known = self.path(drawing), self._documents.get(drawing.id)
            if known is None or known.path != path:
                self._documents[drawing.id] = partwise.Document(path)
                self._pages = {k: v for k, v in self._pages.items() if k.drawing != drawing.id}
            return self._documents[drawing.id]

    def page(self, place: Place) -> partwise.Page:
        """Raises `PartwiseError` if it is not in the project, or cannot be read."""
        drawing = self._project.work.get(Drawing, place.drawing)
        if not 1 <= place.page <= drawing.pages:
            raise PartwiseError(f"{drawing.name} has no page {place.page}")
        with self._lock:
            document = self.document(drawing)
            page = self._pages.pop(place, None) or document[place.page - 1]
            room = KEPT_PIXELS - math.prod(page.size)
            for count, (older, each) in enumerate(reversed(list(self._pages.items())), start=2):
                room -= math.prod(each.size)
                if (room < 0 or count > KEPT_PAGES) and older != self.viewed:
                    del self._pages[older]
            self._pages[place] = page
            return page

    def digest(self, path: Path) -> str:
        """Of a file's bytes. It is read again only if it has been written to."""
        try:
            status = path.stat()
            stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
            if path not in self._digests or self._digests[path][0] != stamp:
                with path.open("rb") as file:
                    self._digests[path] = stamp, hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise PartwiseError(f"cannot read {path}: {error.strerror}") from error
        return self._digests[path][1]

    def _is_replaced(self, drawing: Drawing, path: Path) -> bool:
        """Whether it is open, its own file is gone, and `path` has that file's name."""
        is_namesake = any(each.name == path.name for each in self.paths(drawing))
        return is_namesake and not drawing.closed and self.problem(drawing) is not None

    def _spellings(self, path: Path) -> tuple[str, ...]:
        paths = [path.resolve()]
        with suppress(ValueError):  # on Windows, another drive has no relative path
            paths.insert(0, Path(os.path.relpath(paths[0], self._folder)))
        return tuple(quote(os.fsencode(each.as_posix())) for each in paths)


def _moved_work(work: Work, old: Drawing, new: Drawing) -> dict[int, Item | None]:
    if old.pages != new.pages:
        raise PartwiseError(
            f"{old.name} had {old.pages:,} pages and has {new.pages:,} now, so its marks do not fit"
        )
    moved: list[Item] = [replace(e, drawing=new.id) for e in work.regions if e.drawing == old.id]
    for place, placed in work.placed.items():
        if place.drawing == old.id:
            moved += (replace(each, place=Place(new.id, place.page)) for each in placed)
    return {each.id: each for each in moved}


def _without_demo(work: Work) -> dict[int, Item | None]:
    """The demo is closed, and the classes that were only boxed on it are deleted."""
    demos = {n: e for n, e in work.drawings.items() if e.demo and not e.closed}
    changes: dict[int, Item | None] = {n: replace(e, closed=True) for n, e in demos.items()}
    for shape, examples, *_ in work.syllabi.values():
        if not shape.source and all(each.place.drawing in demos for each in examples):
            changes |= dict.fromkeys(work.ids_of(shape.id))
    return changes


def _unique(name: str, work: Work) -> str:
    taken, path = {each.name for each in work.drawings.values()}, Path(name)
    others = (f"{path.stem} ({n}){path.suffix}" for n in range(2, len(taken) + 2))
    return name if name not in taken else next(each for each in others if each not in taken)
