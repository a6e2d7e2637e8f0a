"""Numba's compiler, without the work that no kernel needs.

Most of its time goes to Python that writes LLVM's text, so the commonest operations write less.
"""

import operator
from functools import cache
from types import BuiltinFunctionType, CodeType
from typing import Any

from numba import types
from numba.core import cgutils, lowering
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

_SCALAR = types.Number | types.Boolean


@cache
def _typed(context: Any, operation: Any, arguments: tuple[Any, ...]) -> Any:
    """The signature of an operator on numbers. Numba would try each of NumPy's loops each time."""
    return context.resolve_function_type(operation, arguments, {})


def _is_extreme(function: Any, arguments: Any) -> bool:
    """Whether it is `min` or `max` of real numbers, which Numba would compile for each use."""
    real = all(isinstance(each, types.Integer | types.Float) for each in arguments)
    return (function is min or function is max) and len(arguments) > 1 and real


class _Typing:
    """A typing context that remembers those signatures."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = getattr(function, "typing_key", function)
        if _is_extreme(key, arguments):
            return self._context.unify_types(*map(types.unliteral, arguments))(
                *map(types.unliteral, arguments)
            )
        is_operator = (
            isinstance(key, BuiltinFunctionType) and key.__module__ == operator.add.__module__
        )
        if is_operator and all(isinstance(each, _SCALAR) for each in arguments):
            return _typed(self._context, function, tuple(arguments))
        return self._context.resolve_function_type(function, arguments, keywords)


class _Lower(lowering.Lower):
    def debug_print(self, message: str) -> None:
        """Nothing is traced."""

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        """Only a power has a better form for a constant, so no other is sought."""
        context, signature = self.context, self.fndesc.calltypes[expression]
        numbers = all(isinstance(each, _SCALAR) for each in signature.args)
        if operation in (operator.pow, operator.ipow) or not numbers:
            return super().lower_binop(result, expression, operation)
        function = context.typing_context.resolve_value_type(operation)
        exact = _typed(context.typing_context, function, signature.args)
        both = map(self._cast_var, (expression.lhs, expression.rhs), signature.args)
        value = context.get_function(function, exact)(self.builder, tuple(both))
        return context.cast(self.builder, value, signature.return_type, result)

    def lower_call(self, result: Any, expression: Any) -> Any:
        context, signature = self.context, self.fndesc.calltypes[expression]
        key = getattr(self.typeof(expression.func.name), "typing_key", None)
        if not _is_extreme(key, signature.args):
            return super().lower_call(result, expression)
        kind, builder = signature.return_type, self.builder
        beats = context.get_function(
            operator.gt if key is max else operator.lt, types.boolean(kind, kind)
        )
        given = self.fold_call_args(None, signature, expression.args, expression.vararg, ())
        best, *others = (
            context.cast(builder, *each, kind) for each in zip(given, signature.args, strict=True)
        )
        for other in others:
            best = builder.select(beats(builder, (other, best)), other, best)
        return context.cast(builder, best, kind, result)

    def alloca_lltype(self, name: str, kind: Any, datamodel: Any = None) -> Any:
        """With nothing for a debugger."""
        return cgutils.alloca_once(self.builder, kind, name=name, zfill=False)

    def lower_getitem(
        self, result: Any, expression: Any, array: Any, index: Any, signature: Any
    ) -> Any:
        if (address := self._address(array, index, signature)) is None:
            return super().lower_getitem(result, expression, array, index, signature)
        kind = signature.args[0].dtype
        return self.context.cast(
            self.builder, self.context.unpack_value(self.builder, kind, address), kind, result
        )

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        number = isinstance(self.typeof(value.name), _SCALAR)
        if not number or (address := self._address(array, index, signature)) is None:
            return super().lower_setitem(array, index, value, signature)
        kind = signature.args[0].dtype
        return self.context.pack_value(self.builder, kind, self._cast_var(value, kind), address)

    def delvar(self, name: str) -> None:
        """A number holds no reference, and need not be cleared."""
        if not isinstance(self.typeof(name), _SCALAR):
            super().delvar(name)

    def _address(self, array: Any, index: Any, signature: Any) -> Any:
        """Of one element of a C-contiguous array; or None, for any other kind of indexing."""
        (kind, indices), builder = signature.args[:2], self.builder
        kinds = list(indices) if isinstance(indices, types.BaseTuple) else [indices]
        if (
            type(kind) is not types.Array
            or not kinds
            or (kind.layout, kind.ndim, kind.aligned) != ("C", len(kinds), True)
            or not all(isinstance(each, types.Integer) for each in kinds)
            or self.context.enable_boundscheck
        ):
            return None
        whole, given = self._cast_var(array, kind), self._cast_var(index, indices)
        field = self.context.data_model_manager[kind].get_field_position
        places = cgutils.unpack_tuple(builder, given) if kinds != [indices] else [given]
        offset = None
        for axis, (place, own) in enumerate(zip(places, kinds, strict=True)):
            length = builder.extract_value(whole, [field("shape"), axis])
            place = self.context.cast(builder, place, own, types.intp)
            if own.signed:
                below = builder.icmp_signed("<", place, place.type(0))
                place = builder.select(below, builder.add(place, length), place)
            offset = builder.add(builder.mul(offset, length), place) if axis else place
        return builder.gep(builder.extract_value(whole, field("data")), [offset])


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name, lowering_class = "partwise_lowering", _Lower


class Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _Typing(self.state.typingctx)
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        nested = any(isinstance(each, CodeType) for each in self.state.func_id.code.co_consts)
        # Kernels are loops: they have no expressions of arrays to fuse, and seldom a comprehension.
        idle = {NopythonRewrites} | (set() if nested else {InlineClosureLikes})
        kept = (each for each in manager.passes if each[0] not in idle)
        manager.passes = [(_Lowering if p is NativeLowering else p, about) for p, about in kept]
        manager.finalize()
        return [manager]
