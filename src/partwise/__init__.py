"""Find every instance of a shape from a few examples, and see which part is where."""

from partwise._errors import PartwiseError

__all__ = ["PartwiseError"]
