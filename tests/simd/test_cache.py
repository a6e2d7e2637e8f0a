"""The kernels' cache, on a small package that is edited between imports."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.caching import FunctionCache

import partwise
from partwise._simd.dispatch import Kernel
from partwise._simd.fingerprints import fingerprint

# Each digit of the result comes by another way from another file.
SOURCES = {
    "__init__": "",
    "unused": "NOTHING = 1",
    "constants": """
import numpy as np
NAMED = 1
DOTTED = 1
TABLE = np.array([0] * 2000 + [1] + [0] * 2000)
SPARE = 1
""",
    "callees": """
from partwise._simd import inlined_kernel, summing_kernel
@summing_kernel
def _deep(): return 1
@summing_kernel
def called(): return _deep()
@inlined_kernel
def inlined(value=1): return value
""",
    "emitting": """
from llvmlite import ir
def constant(): return ir.IntType(64)(1)
""",
    "vectors": """
from numba import types
from numba.extending import intrinsic
from tiny.emitting import constant
@intrinsic
def emitted(_): return types.int64(), lambda *_: constant()
""",
    "records": """
from typing import NamedTuple
class Pair(NamedTuple):
    wanted: int
    other: int
""",
    "main": """
import tiny.constants
from partwise._simd import kernel
from tiny.callees import called, inlined
from tiny.constants import NAMED, TABLE
from tiny.vectors import emitted
@kernel
def digits(pair):
    dotted = tiny.constants.DOTTED
    return NAMED, dotted, TABLE[2000], called(), inlined(), emitted(), pair.wanted
""",
}
CALL = "from tiny import main, records; result = main.digits(records.Pair(wanted=1, other=2))"


class Package:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        """As an installer may: the time stays."""
        file = self.folder / f"{name}.py"
        before, source = file.stat(), file.read_text()
        assert old in source
        file.write_text(source.replace(old, new))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def run(self):
        """The result of a fresh import, and whether that compiled the kernel."""
        importlib.invalidate_caches()
        try:
            exec(CALL, names := {})
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "tiny"]:
                del sys.modules[name]
        return names["result"], bool(names["main"].digits._cache_misses)

    def entries(self):
        return sorted(self.folder.glob("__pycache__/*.nb?"))

    def kernels(self):
        return [each.name.partition("-")[0] for each in self.entries()]


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return Package(tmp_path / "tiny")


ONES = (1,) * 7


def test_a_change_to_anything_that_a_kernel_uses_compiles_it_again(tiny):
    assert tiny.run() == (ONES, True)
    edits = [
        ("constants", "NAMED = 1", "NAMED = 2"),
        ("constants", "DOTTED = 1", "DOTTED = 2"),
        ("constants", "[1]", "[2]"),
        ("callees", "return 1", "return 2"),
        ("callees", "value=1", "value=2"),
        ("emitting", "(1)", "(2)"),
    ]
    for done, edit in enumerate(edits, 1):
        tiny.edit(*edit)
        assert tiny.run() == ((2,) * done + ONES[done:], True), edit
    assert tiny.kernels() == ["main.digits"]

    tiny.edit("records", "wanted: int\n    other: int", "other: int\n    wanted: int")
    assert tiny.run() == ((2, 2, 2, 2, 2, 2, 1), True)


def test_other_changes_compile_nothing(tiny):
    tiny.run()
    tiny.edit("unused", "1", "2")
    tiny.edit("constants", "SPARE = 1", "SPARE = 2")
    tiny.edit("main", "@kernel", "# A comment\n\n\ndef wanted(): pass\n@kernel")
    os.utime(tiny.folder / "callees.py")
    assert tiny.run() == (ONES, False)


def test_the_files_of_kernels_that_are_gone_are_removed(tiny):
    tiny.run()
    cache = tiny.folder / "__pycache__"
    for name in ("main.digits-7.py311.nbi", "main.digits-7.py311.1.nbc", "gone.kernel-a-b-c.nbc"):
        (cache / name).touch()
    (another_machines := cache / "main.digits-a-b-c.nbc").touch()
    tiny.edit("callees", "_deep", "_renamed")
    tiny.run()
    assert tiny.kernels() == ["main.digits", "main.digits"]
    assert another_machines.exists()


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_file_that_was_cut_short_is_made_again(tiny, share):
    tiny.run()
    [entry] = tiny.entries()
    os.truncate(entry, int(share * entry.stat().st_size))
    assert [tiny.run(), tiny.run()] == [(ONES, True), (ONES, False)]


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder")
def test_a_read_only_install_keeps_its_kernels_in_the_users_cache(tiny, tmp_path, monkeypatch):
    # Permissions do not bind the superuser, but no one can write inside a plain file.
    (tiny.folder / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert [tiny.run(), tiny.run()] == [(ONES, True), (ONES, False)]


def test_other_libraries_keep_numbas_own_cache():
    assert type(numba.njit(cache=True)(lambda: 0)._cache) is FunctionCache


def fingerprints():
    """Of every kernel that needs no extra."""
    root = Path(partwise.__file__).parent
    found = {}
    for file in sorted(root.glob("_*/**/*.py")):
        if "kernel\ndef " in file.read_text(encoding="utf-8"):
            name = ".".join(file.relative_to(root.parent).with_suffix("").parts)
            members = vars(importlib.import_module(name)).items()
            found |= {f"{name}.{k}": fingerprint(v) for k, v in members if isinstance(v, Kernel)}
    return found


@pytest.mark.slow
def test_a_kernel_has_the_same_fingerprint_in_every_process():
    program = f"from {__name__} import fingerprints; print(fingerprints())"
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True)
    assert len(own := fingerprints()) > 100 and printed.strip() == str(own)
