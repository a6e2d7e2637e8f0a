"""The outcomes of a run so far, on disk, so that memory stays flat and a stopped run can go on.

The file is only ever added to. Each line is `CHECKSUM KEY JSON`. The first holds the run's
settings, and each of the others an image's outcome, under a key that changes with the image's file.
A line that was cut short or damaged fails its checksum, and its image is simply done again.
"""

import hashlib
import json
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from partwise._batch.jobs import Outcome, Task
from partwise._errors import PartwiseError

SUFFIX = ".journal"
_SETTINGS = b"partwise-journal"


def journal_of(output: Path) -> Path:
    return output.with_name(output.name + SUFFIX)


def key_of(task: Task) -> bytes:
    source, stamp = task.source, None
    with suppress(OSError, ValueError):  # reading it will tell what is wrong
        status = source.path.stat()
        stamp = status.st_size, status.st_mtime_ns
    facts = str(source.path.absolute()), source.file_name, source.page, stamp, task.pictured
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32].encode()


class Journal:
    """Outcomes, addressed by their byte offsets in the file. Use it in a `with` block.

    `earlier` has the offsets that a previous run left, by key. Without a path, the file is
    temporary.
    """

    def __init__(self, path: Path | None) -> None:
        self.name = "a temporary file" if path is None else str(path)
        self.path, self.earlier = path, dict[bytes, int]()
        self._settings: Any = None
        self._keep = True
        with self._translating_errors():
            self._file = _opened(path)
            try:
                self._read()
            except BaseException:
                self._file.close()
                raise
        self._keep = bool(self.earlier)

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # a line that the disk had no room for
            self._file.close()
        if self.path is not None and not self._keep:
            self.path.unlink(missing_ok=True)

    @property
    def resumable(self) -> bool:
        return self.path is not None and self._keep

    def differences(self, settings: Mapping[str, Any]) -> list[str]:
        """The names of the settings in which the earlier run, if it did anything, differs."""
        ours, theirs = json.loads(json.dumps(settings)), self._settings
        return [name for name in ours if theirs.get(name) != ours[name]] if self.earlier else []

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Start a run. The earlier run's outcomes are kept only if its settings were the same."""
        if self.earlier and not self.differences(settings):
            return
        self.earlier, self._keep = {}, False
        with self._translating_errors():
            self._file.truncate(0)
        self._append(_SETTINGS, settings)

    def earlier_offset(self, task: Task) -> int | None:
        """Where an earlier run left this task's outcome, if it did. It may have extra pictures."""
        pictured = key_of(task._replace(pictured=True))
        return self.earlier.get(key_of(task), self.earlier.get(pictured))

    def add(self, key: bytes, outcome: Outcome) -> int:
        offset = self._append(key, outcome)
        self._keep = True
        return offset

    def outcome_at(self, offset: int) -> Outcome:
        with self._translating_errors():
            self._file.seek(offset)
            entry = _entry(self._file.readline())
        if entry is None:
            raise PartwiseError(f"{self.name} was changed while it was in use")
        return Outcome(*json.loads(entry[1]))

    def discard(self) -> None:
        """Remove the file at the end of the block."""
        self._keep = False

    def _append(self, key: bytes, value: Any) -> int:
        body = key + b" " + json.dumps(value, separators=(",", ":")).encode()
        with self._translating_errors():
            offset = self._file.seek(0, 2)
            self._file.write(b"%08x %b\n" % (zlib.crc32(body), body))
            self._file.flush()
        return offset

    def _read(self) -> None:
        offset = self._file.seek(0)
        for line in self._file:
            key, text = _entry(line) or (None, b"")
            if key == _SETTINGS and self._settings is None:
                self._settings = json.loads(text)
            elif key and self._settings is not None:
                self.earlier[key] = offset
            offset += len(line) if line.endswith(b"\n") else 0
        self._file.truncate(offset)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise PartwiseError(f"another run is writing {self.name}") from None
        except OSError as error:
            raise PartwiseError(f"cannot write {self.name}: {error.strerror}") from error


def _opened(path: Path | None) -> BinaryIO:
    if path is None:
        return tempfile.TemporaryFile()
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise
        except OSError:
            pass  # some network file systems have no locks
    return file


def _entry(line: bytes) -> tuple[bytes, bytes] | None:
    """The key and the JSON of a line, or None if it is incomplete or damaged."""
    checksum, _, body = line.removesuffix(b"\n").partition(b" ")
    if not line.endswith(b"\n") or checksum != b"%08x" % zlib.crc32(body):
        return None
    key, _, text = body.partition(b" ")
    return key, text
