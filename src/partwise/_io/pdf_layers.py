"""A PDF's layers (its optional content groups), as pypdf reads them."""

from typing import Any


def listed(entries: Any, key: str) -> list[Any]:
    """The array of that key, or nothing."""
    return list(entries[key]) if key in entries and isinstance(entries[key], list) else []


def layers_off(properties: Any) -> list[Any]:
    """Of a file's /OCProperties, the layers that a viewer hides when it opens the file."""
    if "/D" not in properties:
        return []
    if (default := properties["/D"]).get("/BaseState") != "/OFF":
        return listed(default, "/OFF")
    on = {each.idnum for each in listed(default, "/ON")}
    return [each for each in listed(properties, "/OCGs") if each.idnum not in on]


def names_off(reader: Any) -> set[bytes]:
    """The names that only hidden layers have. Empty for a file with no layers, or faulty ones."""
    try:
        properties = reader.root_object["/OCProperties"]
        off = {each.idnum: each["/Name"].original_bytes for each in layers_off(properties)}
        on = (each for each in listed(properties, "/OCGs") if each.idnum not in off)
        return set(off.values()) - {each["/Name"].original_bytes for each in on}
    except Exception:  # PDFium draws files that pypdf gives up on
        return set()
