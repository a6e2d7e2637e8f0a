"""The outcomes of a run so far, on disk, so that memory stays flat and a stopped run can go on.

It is a SQLite file, locked for the length of the run. Each outcome is committed as it comes, under
a key that changes with its image's file. SQLite does not check what its rows hold, so each has a
checksum; the image of a row that fails it is simply done again.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from partwise._batch.jobs import Outcome, Task
from partwise._errors import PartwiseError

SUFFIX = ".journal"
# Marks a SQLite file as a journal: "pwj" and the version of its format.
APPLICATION_ID = int.from_bytes(b"pwj1", "big")

# The keys of the rows that are not outcomes. A run is finished once its output is written.
_SETTINGS = b"settings"
_FINISHED = b"finished"
_FOREIGN = {"SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR"}


class _NotAJournalError(PartwiseError):
    pass


def journal_of(output: Path) -> Path:
    return output.with_name(output.name + SUFFIX)


def key_of(task: Task) -> bytes:
    source, stamp = task.source, None
    with suppress(OSError, ValueError):  # reading it will tell what is wrong
        status = source.path.stat()
        stamp = status.st_size, status.st_mtime_ns
    facts = str(source.path.absolute()), source.file_name, source.page, stamp
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32].encode() + b"+" * task.pictured


class Journal:
    """Outcomes, addressed by their row numbers. Use it in a `with` block.

    `earlier` has the rows that a previous run left, by key. Without a path, the file is temporary.
    `overwrite` lets it replace a file that it cannot read.
    """

    def __init__(self, path: Path | None, overwrite: bool = False) -> None:
        self.name = "a temporary file" if path is None else str(path)
        self.path, self._added = path, 0
        self.earlier: dict[bytes, int] = {}
        try:
            self._open()
        except _NotAJournalError:
            if path is None or not overwrite:
                raise
            path.unlink()
            self._open()
        self._keep = bool(self.earlier)

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()
        if self.path is not None and not self._keep:
            for ending in ("", "-wal"):  # a full disk leaves SQLite's log behind
                Path(f"{self.path}{ending}").unlink(missing_ok=True)

    @property
    def resumable(self) -> bool:
        return self.path is not None and self._keep

    def differences(self, settings: Mapping[str, Any]) -> list[str]:
        """The names of the settings in which the earlier run, if it did anything, differs."""
        ours, theirs = json.loads(json.dumps(settings)), self._settings
        return [name for name in ours if theirs.get(name) != ours[name]] if self.earlier else []

    def has_others_than(self, tasks: Sequence[Task]) -> bool:
        """Whether the earlier run did an image that is none of these, as they are now."""
        keys = {key_of(task._replace(pictured=False)) for task in tasks}
        return any(key.rstrip(b"+") not in keys for key in self.earlier)

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Start a run. The earlier run's outcomes are kept only if its settings were the same."""
        if self.earlier and not self.differences(settings):
            self._execute("DELETE FROM entries WHERE key = ?", _FINISHED)
            return
        self.earlier, self._keep = {}, False
        self._execute("DELETE FROM entries")
        self._insert(_SETTINGS, settings)

    def earlier_row(self, task: Task) -> int | None:
        """Where an earlier run left this task's outcome, if it did. It may have extra pictures."""
        key = key_of(task)
        return self.earlier.get(key, self.earlier.get(key + b"+"))

    def add(self, key: bytes, outcome: Outcome) -> int:
        self._keep, row = True, self._insert(key, outcome)
        self._added += 1
        # A commit goes to SQLite's log, which outlasts a kill but is not forced to disk. Doing so
        # whenever the work has doubled costs little, and saves at least half from a power cut.
        if self._added.bit_count() == 1:
            self._execute("PRAGMA wal_checkpoint")
        return row

    def outcome_at(self, row: int) -> Outcome:
        found = self._execute("SELECT * FROM entries WHERE rowid = ?", row).fetchone()
        if found is None or not _is_sound(*found):
            raise PartwiseError(f"{self.name} was changed while it was in use")
        return Outcome(*json.loads(found[1]))

    def finish(self) -> None:
        """Keep the file for `--resume`, but let any other run replace it."""
        self._insert(_FINISHED, True)

    def discard(self) -> None:
        """Remove the file at the end of the block."""
        self._keep = False

    def _open(self) -> None:
        self.earlier, self.finished = {}, False
        self._settings: Any = None
        with self._translating_errors():
            if self.path is not None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            # An absolute name, which SQLite cannot take for a URI.
            name = self.path.absolute() if self.path else ""
            self._database = sqlite3.connect(name, timeout=0, isolation_level=None)
            try:
                self._claim()
                self._read()
            except BaseException:
                self._database.close()
                raise

    def _claim(self) -> None:
        execute = self._database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")  # a lock, once taken, is kept
        execute("BEGIN EXCLUSIVE")
        if not execute("SELECT 1 FROM sqlite_master").fetchone():
            execute(f"PRAGMA application_id = {APPLICATION_ID}")
            execute("CREATE TABLE entries (key BLOB, value BLOB, checksum INTEGER)")
        if execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise self._unreadable()
        execute("COMMIT")
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = NORMAL")

    def _read(self) -> None:
        rows = self._database.execute("SELECT rowid, * FROM entries ORDER BY rowid")
        for row, key, value, checksum in rows:
            if not _is_sound(key, value, checksum):
                continue
            if key == _SETTINGS:
                self._settings = json.loads(value)
            elif key == _FINISHED:
                self.finished = True
            elif self._settings is not None:
                self.earlier[key] = row

    def _insert(self, key: bytes, value: Any) -> int:
        text = json.dumps(value, separators=(",", ":")).encode()
        values = key, text, zlib.crc32(text, zlib.crc32(key))
        return self._execute("INSERT INTO entries VALUES (?, ?, ?)", *values).lastrowid or 0

    def _execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        with self._translating_errors():
            return self._database.execute(statement, values)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            # Python's own errors, which have no code, are of text that it cannot decode.
            code = "_".join(getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").split("_")[:2])
            if code == "SQLITE_BUSY":
                raise PartwiseError(f"another run is writing {self.name}") from None
            if code in _FOREIGN:
                raise self._unreadable() from error
            raise PartwiseError(f"cannot write {self.name}: {error}") from error
        except OSError as error:
            raise PartwiseError(f"cannot write {self.name}: {error.strerror}") from error

    def _unreadable(self) -> PartwiseError:
        return _NotAJournalError(
            f"cannot resume from {self.name}: it is another release's journal, is damaged, or is "
            "no journal; move it away, or give --overwrite to discard it and start again"
        )


def _is_sound(key: Any, value: Any, checksum: Any) -> bool:
    blobs = isinstance(key, bytes) and isinstance(value, bytes)
    return blobs and checksum == zlib.crc32(value, zlib.crc32(key))
