"""`partwise net`."""

from collections.abc import Callable

HELP = "Train, prune, picture and export compositional networks. Needs the 'nn' extra."
COMMANDS: tuple[Callable[..., None], ...] = ()
