"""Which files an output may replace unasked: those that partwise wrote, with no work added."""

import json
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import safetensors

from partwise._errors import PartwiseError
from partwise._interrupts import uninterrupted
from partwise._io.files import check_writable, read_bytes
from partwise._io.fingerprints import file_digest
from partwise._io.matches import SUFFIXES, Match, raw_records, read_results
from partwise._io.results import BOX_DIGEST, FIELDS, SIDES
from partwise._io.seals import FOLDER_SEAL, folder_seal, is_sealed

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
    if not overwrite and os.path.isfile(path) and path.stat().st_size:
        _refuse_for(objection or _by_suffix, path)


def check_output_folder(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Likewise for a folder that is replaced as a whole. One without a seal never is."""
    if os.path.isfile(path):
        raise PartwiseError(f"cannot write {path}: it is a file, and a data set needs a new folder")
    seal = path / FOLDER_SEAL
    check_writable(seal)
    if not (os.path.isdir(path) and any(path.iterdir())):
        return
    if not os.path.isfile(seal):
        raise PartwiseError(f"cannot write {path}: it has files, and a data set needs a new folder")
    real = path.resolve()
    if held := next((each for each in inputs if real in each.resolve().parents), None):
        raise PartwiseError(f"cannot write {path}: it would overwrite the input {held}")
    if not overwrite:
        _refuse_for(lambda _: None if read_bytes(seal) == folder_seal(path) else _NOT_OURS, path)


def _refuse_for(objection: Objection, path: Path) -> None:
    try:
        reason = objection(path)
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
        return unless_results(path)
    return None if _is_report(path) else unless_sealed(path)


def _is_report(path: Path) -> bool:
    """A report's marks are kept by the browser, and not in the file."""
    with path.open("rb") as file:
        head = file.read(1000)
    return b"default-src 'none'" in head and b"<title>partwise: " in head


def unless_results(path: Path, written: Collection[Match] = ()) -> str | None:
    """Its marks are no reason if all are among those that are to be `written` there."""
    foreign, marked, added = False, "", ""
    try:
        for place, fields in raw_records(path, quiet=True):
            if "correct" in fields:
                marked = marked or f"has marks, the first in {place}"
            foreign |= bool(fields) and not fields.keys() >= _OF_EVERY_RECORD
            if others := fields.keys() - {*FIELDS, *SIDES, BOX_DIGEST, "correct"}:
                added = added or f"has a field {min(others)!r} that partwise did not write"
        if marked and written and _marks(read_results(path, marked_only=True)) <= _marks(written):
            marked = ""
    except PartwiseError:
        foreign = True
    return marked or (_NOT_OURS if foreign else added or None)


def _marks(matches: Iterable[Match]) -> set[object]:
    rows = (each.record(0, 0) for each in matches if each.correct is not None)
    return {(r["file_name"], r["page"], r["label"], *r["bbox"], r["correct"]) for r in rows}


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
