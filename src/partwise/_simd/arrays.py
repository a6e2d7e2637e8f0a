"""Making and viewing arrays in kernels. NumPy's calls for that are compiled anew for each type."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import I64, pointer, prefetch

# Bytes, as Numba aligns its own arrays.
_ALIGNMENT = 32


def _allocating(cleared: bool) -> Any:
    @intrinsic
    def allocated(_: Any, shape: Any, dtype: Any) -> Any:
        """As `np.empty` or `np.zeros`. No side may be negative."""
        kinds = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
        array = types.Array(dtype.dtype, len(kinds), "C")

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = values[:1] if kinds == [shape] else cgutils.unpack_tuple(builder, values[0])
            sides = [
                context.cast(builder, *each, types.intp) for each in zip(given, kinds, strict=True)
            ]
            item = context.get_data_type(array.dtype)
            steps = [I64(context.get_abi_sizeof(item))]
            for side in sides[::-1]:
                steps.insert(0, builder.mul(steps[0], side))
            owner = context.nrt.meminfo_alloc_aligned(builder, steps[0], _ALIGNMENT)
            data = builder.bitcast(context.nrt.meminfo_data(builder, owner), item.as_pointer())
            if cleared:
                cgutils.memset(builder, data, steps[0], 0)
            return _array(context, builder, array, data, sides, steps[1:], owner)

        return array(shape, dtype), build

    return allocated


empty, zeros = _allocating(False), _allocating(True)


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A C-contiguous array as one row. `reshape` takes far longer to compile, and to run."""
    assert array.layout == "C"
    row = array.copy(ndim=1)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        view = _array(
            context, builder, row, whole.data, [whole.nitems], [whole.itemsize], whole.meminfo
        )
        if context.enable_nrt:
            context.nrt.incref(builder, row, view)
        return view

    return row(array), build


@intrinsic
def foresee(_: Any, row: Any, index: Any) -> Any:
    """Start fetching row[index] into the cache. Any index will do."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        prefetch(builder, pointer(context, builder, row, *values))

    return types.void(row, types.int64), build


def _array(
    context: Any, builder: Any, kind: Any, data: Any, sides: list[Any], steps: list[Any], owner: Any
) -> Any:
    from numba.np.arrayobj import populate_array  # only a compiler needs all that it imports

    made = context.make_array(kind)(context, builder)
    populate_array(made, data, sides, steps, steps[-1], owner)
    return made._getvalue()
