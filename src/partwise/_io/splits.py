"""The names of a data set's splits, and which of them learning and scoring read."""

import re
from collections.abc import Callable, Collection
from typing import Literal

Split = Literal["train", "test"]
Role = Literal["train", "trainval", "val", "test"]

_WORDS = (
    r"(?:(?P<trainval>trainval)|(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<val>val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?))(?:[-_ ]?(?:set|data|images|\d{4}))?"
)
_NAME = re.compile(_WORDS, re.I)
_WITHIN = re.compile(rf"(?<![^\W\d_]){_WORDS}(?![^\W\d_])", re.I)
# Only the first tier that the data has is looked at, so that a held-out split which cannot be read
# is never replaced by the training images. None stands for images in no split of a usual name.
_TIERS: dict[Split, tuple[tuple[Role | None, ...], ...]] = {
    "train": (("train", "trainval"), (None,), ("val", "test")),
    "test": (("test", "val"), (None,), ("trainval", "train")),
}


def role_of(name: str) -> Role | None:
    """What a split of that name is for, such as "val" for `Validation` and `val2017`."""
    return _role(_NAME.fullmatch(name))


def role_in(name: str) -> Role | None:
    """The same, for the last such word of a longer name, such as `instances_Train`."""
    return _role(next(reversed(list(_WITHIN.finditer(name))), None))


def is_held_out(name: str) -> bool:
    return role_in(name) in ("val", "test")


def roles_among(names: Collection[str]) -> dict[str, Role]:
    """Of those that are splits. So are names that differ only in such a word, as `train_1` does
    from `val_1`."""
    alike: dict[str, set[Role | None]] = {}
    for name in names:
        alike.setdefault(_WITHIN.sub("*", name), set()).add(role_in(name))
    paired = {each for each, roles in alike.items() if len(roles) > 1}
    roles = {e: role_in(e) if _WITHIN.sub("*", e) in paired else role_of(e) for e in names}
    return {name: role for name, role in roles.items() if role}


def ranked(
    names: Collection[str], split: Split, role: Callable[[str], Role | None] | None = None
) -> list[list[str]]:
    """The names that may stand for `split`, the best first. Those of one role come together."""
    role = role or roles_among(names).get
    for tier in _TIERS[split]:
        groups = ([name for name in names if role(name) == each] for each in tier)
        if found := list(filter(None, groups)):
            return found
    return []


def _role(match: re.Match[str] | None) -> Role | None:
    return match and match.lastgroup  # type: ignore[return-value]
