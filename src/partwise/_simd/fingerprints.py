"""A digest of all that Numba reads when it compiles a kernel.

That is the kernel's bytecode and options, and whatever its names lead to: callees, intrinsics with
their helpers, and the values of constants, in whichever module. Files, lines and comments are no
part of it. Other libraries' functions count by name.
"""

import hashlib
from collections.abc import Iterable, Iterator
from enum import EnumType
from functools import partial
from opcode import EXTENDED_ARG, opmap
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.dispatcher import Dispatcher

_LOAD_GLOBAL = opmap["LOAD_GLOBAL"]


def fingerprint(*values: Any, package: str = __name__) -> str:
    """The same in every process. Code is followed into this package, and that of `package`."""
    own = {name.partition(".")[0] for name in (__name__, package)}
    return hashlib.sha256(repr(_Describer(own).of(values)).encode()).hexdigest()[:16]


class _Describer:
    """Turns values into nested lists of text."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._seen: set[Any] = set()

    def of(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """Of a module, only the attributes among `names` count."""
        match value:
            case str() | int() | float() | bytes() | None:
                return repr(value)
            case tuple() | list():
                return [getattr(value, "_fields", None), *map(self.of, value)]
            case dict():
                return [self.of(each) for each in value.items()]
            case set() | frozenset():
                return sorted(repr(self.of(each)) for each in value)
            case np.ndarray():
                return [str(value.dtype), value.shape, value.strides, value.tobytes()]
            case CodeType():
                counts = value.co_argcount, value.co_kwonlyargcount
                code = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
                return [*counts, *code, self.of(value.co_consts)]
            case ModuleType():
                if not self._is_own(value.__name__) or self._is_repeated((value, names)):
                    return value.__name__
                return self._among(vars(value), names, names)
            case Dispatcher():
                return self.of((value.targetoptions, value.py_func))
            case EnumType():
                enum: Any = value
                members = {name: each.value for name, each in enum.__members__.items()}
                return self.of((value.__module__, value.__qualname__, members))
            case FunctionType() | type():
                name = value.__module__, value.__qualname__
                if not self._is_own(value.__module__) or self._is_repeated(value):
                    return name
                inside = self._class(value) if isinstance(value, type) else self._function(value)
                return [name, inside]
            case partial():
                return self.of((value.func, value.args, value.keywords))
            case property():
                return self.of(value.fget)
            case types.BaseTuple():
                # Numba's name for a named tuple's type leaves out the order of its fields.
                kind = getattr(value, "instance_class", tuple)
                name = kind.__module__, kind.__qualname__
                return [name, getattr(kind, "_fields", None), *map(self.of, value.types)]
            case types.Type() | ir.Type() | ir.Constant():
                return str(value)
        if hasattr(value, "__wrapped__"):  # an intrinsic, a static method or a memoised function
            return self.of(value.__wrapped__)
        if self._is_own(type(value).__module__) and hasattr(value, "__dict__"):
            return self.of((type(value), vars(value)))
        return repr(value)

    def _function(self, function: FunctionType) -> Any:
        codes = list(_codes_in(function.__code__))
        names = tuple(dict.fromkeys(name for code in codes for name in code.co_names))
        read = dict.fromkeys(name for code in codes for name in _globals_of(code))
        cells = [self.of(cell.cell_contents, names) for cell in function.__closure__ or ()]
        # With these, a change to a record replaces the kernel's files instead of adding to them.
        records = [getattr(each, "_fields", None) for each in function.__annotations__.values()]
        code = self.of((function.__code__, function.__defaults__, function.__kwdefaults__))
        return [code, cells, records, self._among(function.__globals__, read, names)]

    def _class(self, kind: type) -> Any:
        members = {
            name: member
            for name, member in vars(kind).items()
            if not name.startswith(("__", "_abc")) or isinstance(member, FunctionType)
        }
        return self.of((kind.__bases__, members))

    def _among(self, scope: dict[str, Any], read: Iterable[str], names: tuple[str, ...]) -> Any:
        return [(name, self.of(scope[name], names)) for name in read if name in scope]

    def _is_own(self, module: str | None) -> bool:
        return str(module).partition(".")[0] in self._packages

    def _is_repeated(self, key: Any) -> bool:
        repeated = key in self._seen
        self._seen.add(key)
        return repeated


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _globals_of(code: CodeType) -> Iterator[str]:
    """Read off the bytes, since `dis` would take longer than it does to load the kernel."""
    high = 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(high | low) >> 1]
        high = (high | low) << 8 if operation == EXTENDED_ARG else 0
