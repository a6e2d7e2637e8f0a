"""The table with which `learn` ends: how well each class should do, and what would help most."""

from collections.abc import Iterator
from typing import Any

from partwise._cli import terminal

HEADER = "class", "examples", "precision", "recall", "what would help most"
# The classes that are listed, the weakest first if there are more. `show --json` has every one.
LISTED = 20
# The suspects of one class that are named.
NAMED = 3
# A precision and a recall from this are good enough.
GOOD = 0.9
# With fewer examples than this, more of them help most.
PLENTY = 10


def estimates(settings: dict[str, Any]) -> Iterator[str]:
    """From `summary.settings`. It is empty unless some class was cross-validated."""
    classes = settings.get("classes", [])
    if not any("recall" in each for each in classes):
        return
    listed = classes if len(classes) <= LISTED else sorted(classes, key=_weakness)[:LISTED]
    rows = [HEADER, *map(_row, listed)]
    widths = [max(len(row[n]) for row in rows) for n in range(len(HEADER))]
    for label, *figures, advice in rows:
        cells = (each.rjust(width) for each, width in zip(figures, widths[1:], strict=False))
        yield "  ".join([label.ljust(widths[0]), *cells, advice])
    if len(classes) > LISTED:
        yield f"and {len(classes) - LISTED:,} more, which 'partwise show --json' lists"
    for each in listed:
        for suspect in each.get("suspects", [])[:NAMED]:
            like = suspect["like"]
            how = (
                f"more like {like!r} than {each['label']!r}"
                if like
                else f"unlike the other examples of {each['label']!r}"
            )
            yield f"check the label: {suspect['name']} looks {how}"


def _row(shape: dict[str, Any]) -> tuple[str, ...]:
    shares = (shape.get(name) for name in ("precision", "recall"))
    figures = ("?" if each is None else f"{each:.2f}" for each in shares)
    return terminal.quoted([shape["label"]], 1), str(shape["examples"]), *figures, _advice(shape)


def _weakness(shape: dict[str, Any]) -> float:
    shares = (shape.get(name) for name in ("precision", "recall"))
    return -1 if shape.get("suspects") else min((e for e in shares if e is not None), default=1)


def _advice(shape: dict[str, Any]) -> str:
    precision, recall = shape.get("precision"), shape.get("recall")
    if shape.get("suspects"):
        return "check the labels below"
    if recall is None:
        return "more examples"
    if shape["kind"] == "photograph" and "backbone" not in shape and _weakness(shape) < GOOD:
        return "--backbone facebook/dinov2-small"
    if precision is None:
        return "boxes on real pages, in place of crops"
    if _weakness(shape) >= GOOD:
        return "nothing"
    if recall < precision or shape["examples"] < PLENTY:
        return "more examples, of other styles or views"
    return "marks on its false matches, with 'partwise correct'"
