"""Which files an output may replace unasked: those that partwise wrote, with no work added."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import safetensors

from partwise._errors import PartwiseError
from partwise._interrupts import uninterrupted
from partwise._io.files import check_writable, read_bytes
from partwise._io.fingerprints import file_digest
from partwise._io.matches import SUFFIXES, raw_records
from partwise._io.results import FIELDS, SIDES
from partwise._io.seals import is_sealed

# Why a file must be kept, as in "it has marks"; or None if it need not be.
Objection = Callable[[Path], str | None]

# The fields that every record of every release has.
_OF_EVERY_RECORD = {"image_id", "category_id", "score", "file_name", "label"}
_NOT_OURS = "is not partwise's output, or has been edited since"


def check_output(
    path: Path, inputs: Iterable[Path], overwrite: bool, objection: Objection | None = None
) -> None:
    """Fail now if `path` cannot be written, is one of `inputs`, or holds somebody's work.

    `overwrite` waives only the last. Without `objection`, the suffix tells what is expected there.
    """
    check_writable(path, inputs)
    if overwrite or not os.path.isfile(path) or not path.stat().st_size:
        return
    try:
        reason = (objection or _by_suffix)(path)
    except OSError as error:
        reason = f"cannot be read ({error.strerror})"
    if reason:
        raise PartwiseError(f"{path} {reason}; give another name, or --overwrite to replace it")


def unless_model(path: Path) -> str | None:
    return None if "partwise" in _metadata(path) else "is not a partwise model"


def unless_network(path: Path) -> str | None:
    return None if "partwise.nn" in _metadata(path) else "is not a partwise network"


def unless_sealed(path: Path) -> str | None:
    return None if is_sealed(path) else _NOT_OURS


def _metadata(path: Path) -> dict[str, str]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError:
        return {}


def _by_suffix(path: Path) -> str | None:
    if path.suffix.lower() in SUFFIXES:
        return _unless_plain_results(path)
    return None if _is_report(path) else unless_sealed(path)


def _is_report(path: Path) -> bool:
    """A report's marks are kept by the browser, and not in the file."""
    with path.open("rb") as file:
        head = file.read(1000)
    return b"default-src 'none'" in head and b"<title>partwise: " in head


def _unless_plain_results(path: Path) -> str | None:
    foreign, added = False, ""
    try:
        for place, fields in raw_records(path, quiet=True):
            if "correct" in fields:
                return f"has marks, the first in {place}"
            foreign |= bool(fields) and not fields.keys() >= _OF_EVERY_RECORD
            if others := fields.keys() - {*FIELDS, *SIDES}:
                added = added or f"has a field {min(others)!r} that partwise did not write"
    except PartwiseError:
        foreign = True
    return _NOT_OURS if foreign else added or None


class OutputFolder:
    """A folder that a command fills. A hidden list there has the digest of each file that it wrote.

    The constructor checks all of `names`, so that nothing is written if one of them must be kept.
    """

    def __init__(
        self,
        folder: Path,
        command: str,
        names: Iterable[str],
        overwrite: bool,
        inputs: Iterable[Path] = (),
    ) -> None:
        self._folder, self._list = folder, folder / f".partwise-{command}"
        lines = set(read_bytes(self._list).splitlines()) if os.path.isfile(self._list) else set()

        def unless_listed(path: Path) -> str | None:
            listed = self._line(path) in lines
            return None if listed else f"is not from 'partwise {command}', or has been edited since"

        read = list(inputs)
        for name in names:
            check_output(folder / name, read, overwrite, unless_listed)
        self._lines = lines

    def write(self, name: str, writer: Callable[[Path], object]) -> None:
        """Call `writer` with the path of one of the names."""
        path = self._folder / name
        earlier = file_digest(path)
        try:
            writer(path)
        except BaseException:
            if file_digest(path) != earlier:  # interrupted just as it was done
                uninterrupted(self._add, path)
            raise
        uninterrupted(self._add, path)

    def _add(self, path: Path) -> None:
        if (line := self._line(path)) not in self._lines:
            with self._list.open("ab") as file:
                file.write(line + b"\n")

    def _line(self, path: Path) -> bytes:
        return json.dumps([path.relative_to(self._folder).as_posix(), file_digest(path)]).encode()
