"""Find every instance of a shape from a few examples, and see which part is where."""

from partwise._optional import uncollected as _uncollected

with _uncollected():
    from partwise._api import Model, load
    from partwise._errors import PartwiseError
    from partwise._export import export
    from partwise._io.documents import Document, Page
    from partwise._io.examples import Crop
    from partwise._io.images import read_pages
    from partwise._making import discover, find, join, learn
    from partwise._progress import watching
    from partwise._results import Classification, Detection, Detections, Explanation
    from partwise._search.parses import Parse
    from partwise._threads import set_num_threads

__all__ = [
    "Classification",
    "Crop",
    "Detection",
    "Detections",
    "Document",
    "Explanation",
    "Model",
    "Page",
    "Parse",
    "PartwiseError",
    "discover",
    "export",
    "find",
    "join",
    "learn",
    "load",
    "read_pages",
    "set_num_threads",
    "watching",
]
