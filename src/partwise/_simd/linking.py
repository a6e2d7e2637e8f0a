"""Compiling a kernel and all that it calls in one go.

Numba optimises each function and makes its machine code, and does both again in each caller. Here
a function that Python cannot call is only lowered, and waits to be linked into one that it can.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.runtime import rtsys

# How the name of a function's wrapper for Python starts.
_WRAPPER = "_ZN7cpython"


class _Library(JITCodeLibrary):
    _linking_libraries: list[Any]
    _callees: Sequence[Any] = ()  # those that its module does not hold

    @cached_property
    def _is_callee(self) -> bool:
        """One that was loaded from the cache has machine code, and no functions."""
        names = [each.name for each in self._final_module.functions]
        return bool(names) and not any(each.startswith(_WRAPPER) for each in names)

    @property
    def codegen(self) -> Any:
        """A callee has no machine code, and so no place for its environment."""
        if self._finalized and self._is_callee:
            return SimpleNamespace(set_env=lambda *_: None)
        return self._codegen

    def finalize(self) -> None:
        """A callee passes its own callees on, so that each is linked once."""
        called = (
            each for own in self._linking_libraries for each in (own, *getattr(own, "_callees", ()))
        )
        every = list(dict.fromkeys(called))
        self._callees, self._linking_libraries = (every, []) if self._is_callee else ([], every)
        super().finalize()

    def _get_module_for_linking(self) -> Any:
        """A user's own function may link one of Numba's that was first compiled for a kernel."""
        module = super()._get_module_for_linking()
        if self._codegen._library_class is not _Library and self._callees:
            module = module.clone()
            for each in self._callees:
                module.link_in(each._get_module_for_linking(), preserve=True)
        return module

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do all that these would."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if not self._is_callee:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_callee:
            self._finalize_dynamic_globals()
            self._finalized = True
        else:
            super()._finalize_final_module()


@contextmanager
def linking(context: Any) -> Iterator[None]:
    """For what is compiled inside the block, which must hold Numba's compiler lock."""
    rtsys.initialize(context)  # its functions have no wrappers, and yet are called by address
    codegen = context.codegen()
    usual, codegen._library_class = codegen._library_class, _Library
    try:
        yield
    finally:
        codegen._library_class = usual
