"""Finding files: those in a folder, and those that a label file names."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

# What archivers, file servers and Windows leave among users' files.
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
# So many of a label file's names are looked for, to tell where all of them are.
SAMPLED_NAMES = 40


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _LITTER


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, without what is hidden. Nothing if it is no folder."""
    if not os.path.isdir(folder):
        return []
    return sorted((each for each in folder.iterdir() if not is_hidden(each.name)), key=_natural)


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In natural order. A folder that cannot be listed is among them, so that it gets reported."""
    found: list[Path] = []
    seen = set()
    walk = os.walk(folder, onerror=lambda e: found.append(Path(e.filename)), followlinks=True)
    for parent, folders, names in walk:
        # Links may lead to one folder twice, or in a circle.
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        files = (Path(parent, name) for name in names if not is_hidden(name))
        found += (file for file in files if file.suffix.lower() in suffixes)
    return sorted(found, key=_natural)


def located(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """Where the files are that another program, perhaps on another machine, has named.

    They are sought as named in each of `folders`, and then with ever fewer of their leading
    folders. All are placed by the first rule that finds some and confuses none, so that a missing
    file is never taken for a namesake elsewhere. Failing that, they are as named in the first.
    """
    paths = [Path(name.replace("\\", "/")) for name in names]
    step, listed = 1 + len(paths) // SAMPLED_NAMES, cache(_by_spelling)

    def respelled(path: Path) -> Path:
        there = os.path.exists(path)
        return path if there else listed(path.parent).get(spelling(path.name), path)

    for tails in _ever_shorter(paths):
        for folder in folders:
            if any(os.path.exists(respelled(folder / each)) for each in tails[::step]):
                return [respelled(folder / each) for each in tails]
    return [folders[0] / path for path in paths]


def spelling(name: str) -> str:
    """The same for names that Windows or macOS take to be the same."""
    return unicodedata.normalize("NFC", name).casefold()


def _by_spelling(folder: Path) -> dict[str, Path]:
    return {spelling(each.name): each for each in entries(folder)}


def _ever_shorter(paths: list[Path]) -> Iterator[list[Path]]:
    yield paths
    deepest = max((len(path.parts) for path in paths), default=0)
    for kept in range(min(deepest - 1, 8), 0, -1):
        tails = [Path(*path.parts[-kept:]) for path in paths]
        if len(set(tails)) == len(set(paths)):
            yield tails


def _natural(path: Path) -> tuple[str, Path]:
    """2.png before 10.png."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), path
