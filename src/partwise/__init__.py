"""Find every instance of a shape from a few examples, and see which part is where."""

from partwise._api import Model, learn, load
from partwise._errors import PartwiseError
from partwise._inference.parses import Parse
from partwise._results import Detection, Detections
from partwise._threads import set_num_threads

__all__ = [
    "Detection",
    "Detections",
    "Model",
    "Parse",
    "PartwiseError",
    "learn",
    "load",
    "set_num_threads",
]
