"""Finding files: those in a folder, and those that a label file names."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from partwise._io.images import UNREAD

# What archivers, file servers and Windows leave among users' files.
_SYSTEM_FILES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
# About this many of a label file's names are tried in each folder. More cope with more missing
# files, and take longer.
SAMPLED_NAMES = 40


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FILES


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, without what is hidden. Nothing if it is no folder."""
    if not os.path.isdir(folder):
        return []
    return sorted((each for each in folder.iterdir() if not is_hidden(each.name)), key=_natural_key)


def inside(folder: Path, *names: str) -> Path | None:
    """The path below `folder` with these names, which are in lower case and match any."""
    held = folder.iterdir() if os.path.isdir(folder) and os.access(folder, os.R_OK) else ()
    found = min((each for each in held if each.name.lower() == names[0]), default=None)
    return inside(found, *names[1:]) if found and names[1:] else found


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
        wanted = [file for file in files if file.suffix.lower() in suffixes]
        # Cameras save a raw file beside each JPEG, which stands for it.
        readable = {file.stem for file in wanted if file.suffix.lower() not in UNREAD}
        found += (e for e in wanted if e.suffix.lower() not in UNREAD or e.stem not in readable)
    return sorted(found, key=_natural_key)


def locate_files(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """Find the files that a label file names, though it may come from another machine.

    Each of `folders` is tried with the names as given, and then with ever more of their leading
    folders removed, as long as the names stay distinct. The first try that finds any file is used
    for all, so that a missing file is never replaced by one of the same name elsewhere. If none
    does, the names are taken as relative to the first folder.
    """
    paths = [Path(name.replace("\\", "/")) for name in names]
    step, listed = 1 + len(paths) // SAMPLED_NAMES, cache(by_normalised_name)

    def respelled(path: Path) -> Path:
        there = os.path.exists(path)
        return path if there else listed(path.parent).get(normalised_name(path.name), path)

    for tails in _suffixes_of(paths):
        for folder in folders:
            if any(os.path.exists(respelled(folder / each)) for each in tails[::step]):
                return [respelled(folder / each) for each in tails]
    return [folders[0] / path for path in paths]


def normalised_name(name: str) -> str:
    """A key that is equal for names that Windows or macOS treat as the same."""
    return unicodedata.normalize("NFC", name).casefold()


def by_normalised_name(folder: Path) -> dict[str, Path]:
    return {normalised_name(each.name): each for each in entries(folder)}


def _suffixes_of(paths: list[Path]) -> Iterator[list[Path]]:
    yield paths
    deepest = max((len(path.parts) for path in paths), default=0)
    for kept in range(min(deepest - 1, 8), 0, -1):
        tails = [Path(*path.parts[-kept:]) for path in paths]
        if len(set(tails)) == len(set(paths)):
            yield tails


def _natural_key(path: Path) -> tuple[str, Path]:
    """A sort key that puts 2.png before 10.png."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), path
