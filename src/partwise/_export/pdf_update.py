"""An incremental update of a PDF: its own bytes, and after them the objects that changed.

pypdf's incremental mode would parse every object of a drawing set, drop its title and author from
the trailer, and refuse an encrypted file. So pypdf reads and spells objects, and this lists them.
"""

import io
import shutil
from typing import Any, BinaryIO

from pypdf import PdfReader
from pypdf.generic import (
    ArrayObject,
    ByteStringObject,
    DecodedStreamObject,
    DictionaryObject,
    FloatObject,
    IndirectObject,
    NameObject,
    NumberObject,
    PdfObject,
)

# The bytes of a cross-reference stream's row: its kind, its object's offset, and its generation.
_WIDTHS = (1, 5, 2)


def pdf_object(value: Any) -> Any:
    """Dictionaries, lists and numbers as they are in a PDF. A `str` is a name, and never text."""
    if type(value) is dict:
        return DictionaryObject({NameObject(key): pdf_object(each) for key, each in value.items()})
    if type(value) is list:
        return ArrayObject(map(pdf_object, value))
    kind = {str: NameObject, int: NumberObject, float: FloatObject}.get(type(value))
    return kind(value) if kind else value


def pdf_stream(entries: dict[str, Any], data: bytes) -> DecodedStreamObject:
    stream = DecodedStreamObject()
    stream.update(pdf_object(entries))
    stream.set_data(data)
    return stream


class Update:
    """Copies a sound PDF to `file`. Objects follow as they are given, and `finish` ends it."""

    def __init__(self, reader: PdfReader, file: BinaryIO) -> None:
        self._reader, self._file = reader, file
        self._offsets: dict[tuple[int, int], int] = {}
        used = (number for table in (*reader.xref.values(), reader.xref_objStm) for number in table)
        self._size = max(int(reader.trailer["/Size"]), max(used) + 1)  # type: ignore[call-overload]
        reader.stream.seek(0)
        shutil.copyfileobj(reader.stream, file)

    def add(self, value: PdfObject) -> IndirectObject:
        reference = self._new_reference()
        self.replace(reference, value)
        return reference

    def replace(self, reference: IndirectObject, value: PdfObject) -> None:
        if encryption := self._reader._encryption:
            value = encryption.encrypt_object(value, reference.idnum, reference.generation)
        self._write(reference, value)

    def finish(self) -> None:
        old = self._reader.trailer
        trailer = {key: old.raw_get(key) for key in ("/Root", "/Info", "/Encrypt") if key in old}
        if "/ID" in old:  # as bytes, since the key of an encrypted file is derived from them
            ids: Any = old["/ID"]
            trailer["/ID"] = [ByteStringObject(each.get_object().original_bytes) for each in ids]
        trailer["/Prev"] = self._reader._startxref
        # Some viewers refuse a file that has tables of both kinds.
        self._reader.stream.seek(trailer["/Prev"])
        is_table = self._reader.stream.read(16).lstrip().startswith(b"xref")
        start = self._file.tell() + 1
        (self._write_table if is_table else self._write_stream)(trailer)
        self._file.write(b"\nstartxref\n%d\n%%%%EOF\n" % start)

    def _new_reference(self) -> IndirectObject:
        self._size += 1
        return IndirectObject(self._size - 1, 0, self._reader)

    def _write(self, reference: IndirectObject, value: PdfObject) -> None:
        key = reference.idnum, reference.generation
        self._offsets[key] = self._file.tell() + 1
        value.write_to_stream(spelled := io.BytesIO())
        self._file.write(b"\n%d %d obj\n%b\nendobj" % (*key, spelled.getvalue()))

    def _write_table(self, trailer: dict[str, Any]) -> None:
        self._file.write(b"\nxref\n0 1\n0000000000 65535 f \n")
        for (number, generation), offset in sorted(self._offsets.items()):
            self._file.write(b"%d 1\n%010d %05d n \n" % (number, offset, generation))
        self._file.write(b"trailer\n")
        pdf_object(trailer | {"/Size": self._size}).write_to_stream(self._file)

    def _write_stream(self, trailer: dict[str, Any]) -> None:
        own = self._new_reference()
        rows = sorted([*self._offsets.items(), ((own.idnum, 0), self._file.tell() + 1)])
        index = [each for (number, _), _ in rows for each in (number, 1)]
        data = b"".join(
            value.to_bytes(width)
            for (_, generation), offset in rows
            for value, width in zip((1, offset, generation), _WIDTHS, strict=True)
        )
        entries = {"/Type": "/XRef", "/Size": self._size, "/W": list(_WIDTHS), "/Index": index}
        self._write(own, pdf_stream(trailer | entries, data))
