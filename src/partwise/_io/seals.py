"""A digest at the end of a file, which shows that partwise wrote it and that nothing edited it.

It stands where the format has room for a comment, and covers all the bytes before it. That of a
folder is in a hidden file, and covers all the others.
"""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from partwise._io.files import replacing

FOLDER_SEAL = ".partwise-seal"

_PREFIX = b"partwise-sha256-"
_LENGTH = len(_PREFIX) + 64
# No format needs more bytes than this after the seal. An update that is added to a PDF is longer.
_MOST_AFTER = 48
_SEAL = re.compile(rb"%b([0-9a-f]{64}).{0,%d}\Z" % (_PREFIX, _MOST_AFTER), re.DOTALL)
_CHUNK = 1 << 20


@contextmanager
def sealing(path: Path, suffix: str | None = None) -> Iterator[BinaryIO]:
    """As `replacing`, and the file gets a seal. `suffix` is its format, if its name is not."""
    with replacing(path) as file:
        yield file
        _SEALERS[suffix or path.suffix.lower()](file)


def is_sealed(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LENGTH - _MOST_AFTER))
        seal = _SEAL.search(file.read())
        return seal is not None and seal[1] == _digest(file, start + seal.start())


def folder_seal(folder: Path) -> bytes:
    """What its `FOLDER_SEAL` holds if nothing has changed since that was written."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        # macOS leaves one in each folder that is looked at.
        if path.name not in (FOLDER_SEAL, ".DS_Store"):
            digest.update(ascii(path.relative_to(folder).parts).encode())
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    return _PREFIX + digest.hexdigest().encode()


def _digest(file: BinaryIO, length: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, _CHUNK):
        digest.update(file.read(min(_CHUNK, length - start)))
    return digest.hexdigest().encode()


def _append(file: BinaryIO, before: bytes) -> bytes:
    """Write `before` at the end, and then the seal, which is returned."""
    file.seek(0, os.SEEK_END)
    file.write(before)
    seal = _PREFIX + _digest(file, file.tell())
    file.seek(0, os.SEEK_END)
    file.write(seal)
    return seal


def _cut(file: BinaryIO, length: int) -> bytes:
    """Remove that many bytes from the end, and return them."""
    end = file.seek(-length, os.SEEK_END)
    tail = file.read()
    file.truncate(end)
    return tail


def _in_html(file: BinaryIO) -> None:
    _append(file, b"<!-- ")
    file.write(b" -->\n")


def _in_onnx(file: BinaryIO) -> None:
    """As the model's `doc_string`: field 6 of a protocol buffer, whose fields come in any order."""
    _append(file, bytes([6 << 3 | 2, _LENGTH]))


def _in_pdf(file: BinaryIO) -> None:
    """As a comment before the last `startxref`, since viewers look for that at the very end."""
    file.seek(-_MOST_AFTER, os.SEEK_END)
    tail = _cut(file, _MOST_AFTER - file.read().rindex(b"startxref"))
    _append(file, b"%")
    file.write(b"\n" + tail)


def _in_png(file: BinaryIO) -> None:
    """As a text chunk before the last chunk."""
    last, keyword = _cut(file, 12), b"Comment\0"
    seal = _append(file, struct.pack(">I", len(keyword) + _LENGTH) + b"tEXt" + keyword)
    file.write(struct.pack(">I", zlib.crc32(b"tEXt" + keyword + seal)) + last)


def _in_zip(file: BinaryIO) -> None:
    """As the archive's comment, whose length is in its last two bytes."""
    _cut(file, 2)
    _append(file, struct.pack("<H", _LENGTH))


_SEALERS: dict[str, Callable[[BinaryIO], None]] = {
    ".htm": _in_html,
    ".html": _in_html,
    ".onnx": _in_onnx,
    ".pdf": _in_pdf,
    ".png": _in_png,
    ".xlsx": _in_zip,
    ".zip": _in_zip,
}
