"""The one exception that bad input raises."""


class PartwiseError(ValueError):
    """Input that partwise cannot use. The message names the file or value, and the cause."""
