"""Reading a text file, and writing a file whole or not at all."""

import io
import os
import re
import shutil
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from partwise._errors import PartwiseError
from partwise._interrupts import check

# A word with a byte that ASCII lacks.
_FOREIGN_WORD = re.compile(rb"(?<![@-\xff])[@-\x7f]*+[\x80-\xff][@-\xff]*")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PartwiseError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path, *, quiet: bool = False) -> str:
    """A text file in whatever encoding it has, without a byte order mark.

    A few words cannot prove a code page, so it warns of one, unless the caller checks the words.
    """
    import chardet

    data = read_bytes(path)
    # Our files are mostly numbers and English names, which would drown the few words that tell.
    # UTF-16, which has NULs, cannot be cut into words.
    sample = b"" if b"\0" in data else b" ".join(dict.fromkeys(_FOREIGN_WORD.findall(data)))
    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(sample or data, encoding_era=era, prefer_superset=True)
    encoding = guess["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise PartwiseError(f"{path} is not text in any one encoding; save it as UTF-8") from error
    if sample and not (quiet or encoding.lower().startswith("utf")):
        word = sample.split()[0].decode(encoding, "replace")
        warnings.warn(
            f"{path} is read as {encoding}, as in {word!r}; if that is wrong, save it as UTF-8",
            stacklevel=2,
        )
    return text


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    lines = enumerate(map(str.strip, io.StringIO(read_text(path), newline=None)), start=1)
    return ((number, line) for number, line in lines if line)


def check_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Fail now, rather than after long work. `path` must be none of `inputs`, under any name."""
    try:
        target = _target(path)
        folder = next(each for each in target.parents if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise PartwiseError(f"cannot write {path}: {folder} is not a writable folder")
        if not target.exists():
            return
    except OSError as error:
        raise PartwiseError(f"cannot write {path}: {error.strerror}") from error
    for each in inputs:
        # Unlike Path.exists, this never raises. Reading an input is what reports its faults.
        if os.path.exists(each) and target.samefile(each):
            raise PartwiseError(f"cannot write {path}: it would overwrite the input {each}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended well."""
    try:
        target = _target(path)
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("x+b") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            check()  # what an interrupted run wrote may be wrong
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise PartwiseError(f"cannot write {path}: {error.strerror}") from error


def _target(path: Path) -> Path:
    """Where `path` leads. Only an ordinary file may be replaced, and never a device or a pipe."""
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "not an ordinary file"
        raise PartwiseError(f"cannot write {path}: it is {kind}")
    return Path(os.path.realpath(path))
