"""What cross-validation said of a class when it was learned."""

from dataclasses import dataclass

from partwise._model.checks import require


@dataclass(frozen=True)
class Suspect:
    """An example that looks wrongly labelled."""

    name: str  # its box and its file's name, without a folder
    like: str | None  # the class that it looks more like, if any


@dataclass(frozen=True)
class Validation:
    """At a confidence of 0.5."""

    recall: float
    precision: float | None  # None if it saw no real page
    suspects: tuple[Suspect, ...] = ()

    def __post_init__(self) -> None:
        shares = self.recall, self.precision or 0
        require([0 <= each <= 1 for each in shares], "a precision or a recall is out of range")
