"""Exit statuses. Typer gives 2 to a command line that it cannot parse."""

from enum import IntEnum


class Status(IntEnum):
    FAILED = 1
    SOME_SKIPPED = 3
    # As a shell reports the signal: 128 plus its number.
    INTERRUPTED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143
