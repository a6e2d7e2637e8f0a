"""The project file: one SQLite database, in which each action is a transaction."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from partwise import PartwiseError
from partwise._studio.work import (
    Changes,
    Drawing,
    Example,
    Item,
    Mark,
    Orphaned,
    Place,
    Region,
    Search,
    SymbolClass,
    Work,
)

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"pwst")
_MAGIC = b"SQLite format 3\0"
_ID_OFFSET = 68  # of the application id, in SQLite's header
# A class's models that are kept beside the one with the fewest lessons, so that undoing is quick.
KEPT_MODELS = 6

_SCHEMA = (
    # A deleted item keeps its row, so that its id is never given again.
    "CREATE TABLE items (id INTEGER PRIMARY KEY, item TEXT)",
    "CREATE TABLE history (id INTEGER PRIMARY KEY, title TEXT, before TEXT, after TEXT, undone)",
    "CREATE TABLE searches (drawing, page, class, search TEXT, PRIMARY KEY (drawing, page, class))",
    "CREATE TABLE models (id INTEGER PRIMARY KEY, class, base TEXT, marks TEXT, file BLOB)",
    "CREATE TABLE files (digest TEXT PRIMARY KEY, file BLOB)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_CHANGES = msgspec.json.Decoder(dict[int, Item | None])


class Step(NamedTuple):
    title: str | None  # as "Undo" shows it; None for what is not undone
    changes: Changes


def is_project(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(_ID_OFFSET + 4)
    except OSError:
        return False
    return head.startswith(_MAGIC) and int.from_bytes(head[_ID_OFFSET:]) == APPLICATION_ID


class Project:
    """The file, and its contents in memory. Threads may share it, and so may processes.

    Attributes:
        changed: The lock over all of it. It is notified whenever `revision` grows.
        work: What the user has made.
        searches: By page, and then by class. A page's dictionary is replaced, and never changed.
    """

    def __init__(self, path: Path) -> None:
        """Open it, or make it if it is missing or empty."""
        self.path, self.changed, self.revision = path, threading.Condition(), 0
        self.work, self.searches = Work(()), dict[Place, dict[int, Search]]()
        self._touched: dict[Place | None, int] = {}  # None stands for every page
        self._data_version = None
        if path.exists() and (path.is_dir() or path.stat().st_size) and not is_project(path):
            raise PartwiseError(f"{path} is not a studio project; give another --project")
        with self._errors("open"):
            # The default journal leaves one whole file after each action. A write-ahead log would
            # hold work that is lost when the project is copied without it.
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            if not self._one("PRAGMA user_version"):
                with self._transaction():
                    for statement in _SCHEMA:
                        self._db.execute(statement)
            if (version := self._one("PRAGMA user_version")) > FORMAT_VERSION:
                raise PartwiseError(
                    f"{path} is in project format {version}, from a newer partwise; upgrade"
                )
            self._refresh()

    def close(self) -> None:
        with self.changed:
            self._db.close()

    def refresh(self) -> None:
        """Take in what another process has written."""
        with self._errors("read"):
            self._refresh()

    def announce(self, *places: Place | None) -> None:
        """Wake whoever waits for a change. `places` have other entries now; None stands for all."""
        with self.changed:
            self.revision += 1
            self._touched.update(dict.fromkeys(places, self.revision))
            self.changed.notify_all()

    def touched_since(self, revision: int) -> list[Place]:
        """The open pages whose entries may have changed."""
        if self._touched.get(None, 0) > revision:
            return self.work.places()
        return [each for each in self.work.places() if self._touched.get(each, 0) > revision]

    def do(self, step: Callable[[Work, Iterator[int]], Step]) -> Changes:
        """Save the step that follows from the work and from a supply of new ids."""
        with self._errors("save"):
            with self._transaction():
                self._refresh()
                first = self._one("SELECT coalesce(max(id), 0) + 1 FROM items")
                title, after = step(self.work, iter(range(first, 2**53)))
                after = {n: item for n, item in after.items() if self.work.items.get(n) != item}
                # Exactly as the file will give them back, since versions are digests of them.
                after = _CHANGES.decode(_json(after))
                before = {each: self.work.items.get(each) for each in after}
                if after and (title or None in before.values()):
                    self._db.execute("DELETE FROM history WHERE undone")
                if after and title:
                    row = title, _json(before), _json(after)
                    self._db.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, 0)", row)
                self._write(after)
            self._apply(after)
        return after

    def travel(self, *, back: bool) -> tuple[str, list[Item]] | None:
        """Undo or redo one step, if there is one. Gives its title, and its items in both states."""
        with self._errors("save"):
            with self._transaction():
                self._refresh()
                if not (row := self._next_step(back, "id, title, before, after")):
                    return None
                before, after = map(_CHANGES.decode, row[2:])
                changes = {n: self._as_now(e) for n, e in (before if back else after).items()}
                self._db.execute("UPDATE history SET undone = ? WHERE id = ?", (back, row[0]))
                self._write(changes)
            self._apply(changes)
        return row[1], [each for each in (*before.values(), *after.values()) if each]

    def next_title(self, *, back: bool) -> str | None:
        """Of the step that would be undone, or redone."""
        with self._errors("read"):
            return (self._next_step(back, "title") or [None])[0]

    def keep_search(self, place: Place, class_id: int, search: Search) -> None:
        with self._errors("save"):
            row = *place, class_id, _json(search)
            self._db.execute("INSERT OR REPLACE INTO searches VALUES (?, ?, ?, ?)", row)
            self.searches[place] = self.searches.get(place, {}) | {class_id: search}
            self.announce(place)

    def keep_model(self, class_id: int, base: str, lessons: list[int], file: bytes) -> None:
        """`lessons` are the ids of those that it has learned."""
        with self._errors("save"), self._transaction():
            row = class_id, base, _json(lessons), file
            self._db.execute("INSERT INTO models VALUES (NULL, ?, ?, ?, ?)", row)
            self._db.execute(
                "DELETE FROM models WHERE class = :class AND id != "
                "(SELECT id FROM models WHERE class = :class AND base = :base "
                "ORDER BY json_array_length(marks), id DESC LIMIT 1) "
                "AND id NOT IN "
                "(SELECT id FROM models WHERE class = :class ORDER BY id DESC LIMIT :kept)",
                {"class": class_id, "base": base, "kept": KEPT_MODELS},
            )

    def nearest_model(
        self, class_id: int, base: str, lessons: list[int]
    ) -> tuple[list[int], bytes] | None:
        """The kept model that has learned most of these lessons, and no other; and which."""
        with self._errors("read"):
            rows = self._db.execute(
                "SELECT id, marks FROM models WHERE class = ? AND base = ?", (class_id, base)
            )
            kept = {id: msgspec.json.decode(learned, type=list[int]) for id, learned in rows}
            if not (usable := [id for id, learned in kept.items() if {*learned} <= {*lessons}]):
                return None
            best = max(usable, key=lambda id: len(kept[id]))
            return kept[best], self._one("SELECT file FROM models WHERE id = ?", best)

    def keep_file(self, file: bytes) -> str:
        """Returns its digest."""
        digest = hashlib.sha256(file).hexdigest()
        with self._errors("save"):
            self._db.execute("INSERT OR IGNORE INTO files VALUES (?, ?)", (digest, file))
        return digest

    def file(self, digest: str) -> bytes:
        with self._errors("read"):
            return self._one("SELECT file FROM files WHERE digest = ?", digest)

    def _as_now(self, item: Item | None) -> Item | None:
        """Where a drawing's file lies is no part of the history."""
        if isinstance(item, Drawing) and (known := self.work.drawings.get(item.id)):
            return replace(item, paths=known.paths)
        return item

    def _next_step(self, back: bool, columns: str) -> Any:
        which = "NOT undone ORDER BY id DESC" if back else "undone ORDER BY id"
        return self._db.execute(f"SELECT {columns} FROM history WHERE {which} LIMIT 1").fetchone()

    def _write(self, changes: Changes) -> None:
        rows = ((id, item and _json(item)) for id, item in changes.items())
        self._db.executemany("INSERT OR REPLACE INTO items VALUES (?, ?)", rows)

    def _apply(self, changes: Changes) -> None:
        pairs = [(self.work.items.get(id), item) for id, item in changes.items()]
        self.work = self.work.changed(changes)
        self.announce(*(place for pair in pairs for place in _bearing_on(*pair)))

    def _refresh(self) -> None:
        if (version := self._one("PRAGMA data_version")) == self._data_version:
            return
        items = self._db.execute("SELECT item FROM items WHERE item IS NOT NULL")
        self.work = Work(map(msgspec.json.Decoder(Item).decode, (each for (each,) in items)))
        self.searches = {}
        for drawing, page, class_id, search in self._db.execute("SELECT * FROM searches"):
            own = self.searches.setdefault(Place(drawing, page), {})
            own[class_id] = msgspec.json.decode(search, type=Search)
        self._data_version = version
        self.announce(None)

    def _one(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchone()[0]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        """Also holds the lock."""
        with self.changed:
            try:
                yield
            except (sqlite3.Error, msgspec.DecodeError, Orphaned) as error:
                raise PartwiseError(f"cannot {verb} the project {self.path}: {error}") from error


def _bearing_on(before: Item | None, after: Item | None) -> Iterable[Place | None]:
    """The pages whose entries change with an item."""
    if isinstance(before, SymbolClass) and isinstance(after, SymbolClass):
        return ()
    return (
        each.place
        if isinstance(each, Example | Mark)
        else Place(each.drawing, each.page)
        if isinstance(each, Region) and each.page
        else None
        for each in (before, after)
        if each
    )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
