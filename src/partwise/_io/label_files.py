"""JSON and XML files of labels, as Python values or with a message that says what is wrong."""

import json
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec

from partwise._errors import PartwiseError
from partwise._io.files import read_bytes, read_text

T = TypeVar("T")


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        # Unlike msgspec's parser, this takes the NaN that Python's tools write.
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PartwiseError(
            f"{path} is not JSON, as COCO's and Label Studio's files are: {error}"
        ) from error


def typed(data: Any, schema: type[T], where: object) -> T:
    """Numbers may be text, as in files converted from XML, and ids floats, as from a table."""
    try:
        return msgspec.convert(data, schema, strict=False)
    except (msgspec.ValidationError, UnicodeError, OverflowError) as error:
        raise PartwiseError(f"{where}: {error}") from None


def read_xml(path: Path) -> Element:
    # The parser takes bytes, since XML states its own encoding.
    data = read_bytes(path)
    try:
        return ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise PartwiseError(
            f"{path} is not XML in UTF-8 or in a stated encoding: {error}"
        ) from None


def mentions(path: Path, *words: bytes) -> bool:
    """Whether a file has one of these in it. That tells its kind, even if it is damaged."""
    # Without its zeros, ASCII in UTF-16 is ASCII.
    data = read_bytes(path).replace(b"\0", b"") if path.is_file() else b""
    return any(word in data for word in words)
