"""Compiled kernels on disk, each in a file that is named after all that went into it.

    MODULE.KERNEL-MACHINE-CODE-SIGNATURE.nbc

Numba chooses the folder and the contents. Its own index is not used: that notices edits to the
kernel's file alone, and two processes that write to it can pair a signature with the other's code.
"""

import os
import pickle
import sys
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from partwise._progress import compiling
from partwise._simd import compiler, linking
from partwise._simd.fingerprints import fingerprint

_VERSIONS = numba.__version__, llvmlite.__version__, np.__version__


@cache
def _compiler() -> str:
    """A digest of what turns every kernel into machine code."""
    return fingerprint([Path(each.__file__ or "").read_bytes() for each in (compiler, linking)])


class KernelCache(NullCache):
    """Nothing is read or computed until the kernel is first called, when its globals all exist."""

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._source = kernel, Path(kernel.py_func.__code__.co_filename)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (loaded := self._loaded(signature, context)) is None:
            compiling.begun, compiling.is_busy = compiling.begun + 1, True
        return loaded

    def _loaded(self, signature: Any, context: Any) -> Any:
        if self._store is None:
            return None
        try:
            stored = pickle.loads(self._path(signature).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # absent, or cut short by a power cut
            return None
        # Numba's own cache imports all of its compiler here. Compiled code needs only the runtime.
        rtsys.initialize(context)
        return self._store.rebuild(context, stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._store is None or not self._store.check_cachable(compiled):
            return
        path = self._path(signature)
        unfinished = path.with_name(f"{uuid4().hex}.nbc")
        with suppress(OSError):  # a full disk only costs the next run some time
            self._store.locator.ensure_cache_path()
            for each in path.parent.glob("*.nb[ci]"):
                if self._is_stale(each.stem):
                    each.unlink(missing_ok=True)
            unfinished.write_bytes(dumps(self._reduced(compiled)))
            unfinished.replace(path)

    def _reduced(self, compiled: Any) -> tuple[Any, ...]:
        """Without what only a caller in Numba would need, since callers compile their own copy.

        That is the bitcode, but for the name of the entry point, and the callees' environments.
        Those would take a quarter of a short run to load.
        """
        (name, kind, (machine_code, _)), *rest, _ = self._store.reduce(compiled)
        entry = f'define void @"{compiled.fndesc.llvm_cpython_wrapper_name}"() {{ ret void }}'
        return (name, kind, (machine_code, binding.parse_assembly(entry).as_bitcode())), *rest, ()

    @cached_property
    def _store(self) -> Any:
        try:
            return CompileResultCacheImpl(self._kernel.py_func)
        except RuntimeError:  # neither the install nor the user's cache can be written to
            return None

    @cached_property
    def _key(self) -> tuple[str, str, str]:
        function, settings = self._kernel.py_func, numba.config
        processor = self._kernel.targetctx.codegen().magic_tuple()
        mode = settings.BOUNDSCHECK, repr(settings.OPT), sys.flags.optimize
        return (
            f"{self._source.stem}.{function.__name__}",
            fingerprint(sys.implementation.cache_tag, processor, mode),
            fingerprint(self._kernel, _VERSIONS, _compiler(), package=function.__module__),
        )

    def _path(self, signature: Any) -> Path:
        name = "-".join([*self._key, fingerprint(signature)])
        return Path(self._store.locator.get_cache_path(), f"{name}.nbc")

    def _is_stale(self, entry: str) -> bool:
        """The folder serves one folder of source. Machines of other kinds may share it."""
        if len(fields := entry.split("-")) != 4:
            return True
        (kernel, machine, code, _), (module, _, name) = fields, fields[0].partition(".")
        if module != self._source.stem:
            return not os.path.exists(self._source.with_name(f"{module}.py"))
        if name not in self._kernel.py_func.__globals__:
            return True
        return (kernel, machine) == self._key[:2] and code != self._key[2]
