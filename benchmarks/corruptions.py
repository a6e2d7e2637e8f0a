"""A thousand corruptions of each file format, with every index of every kernel checked.

Numba checks ordinary indexing. The explicit vectors bypass that, so they get checks here.
"""

import argparse
import faulthandler
import importlib
import pkgutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

# Seconds after which one file counts as a hang. The first use compiles the kernels.
PATIENCE = 300


def check_vectors() -> None:
    """A vector must lie in its array, or in the spare bytes that follow a scratch buffer."""
    from partwise import _simd
    from partwise._scratch import SPARE
    from partwise._simd import emitting

    wide, arrays = emitting.I64, {}
    plain = {name: getattr(emitting, name) for name in ("pointer", "load", "store")}

    def pointer(context: Any, builder: Any, kind: Any, value: Any, *index: Any) -> Any:
        address = plain["pointer"](context, builder, kind, value, *index)
        arrays[id(address)] = address, context, context.make_array(kind)(context, builder, value)
        return address

    def check(builder: Any, address: Any, value_type: Any) -> None:
        origin = address
        while id(origin) not in arrays and isinstance(origin, ir.Instruction) and origin.operands:
            origin = origin.operands[0]
        _, context, array = arrays[id(origin)]
        start = builder.ptrtoint(array.data, wide)
        end = builder.add(start, builder.add(array.itemsize, wide(SPARE)))
        axes = (cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides))
        for length, stride in zip(*axes, strict=True):
            end = builder.add(end, builder.mul(builder.sub(length, wide(1)), stride))
        first = builder.ptrtoint(address, wide)
        last = builder.add(first, wide(context.get_abi_sizeof(value_type)))
        ends = builder.icmp_unsigned("<", first, start), builder.icmp_unsigned(">", last, end)
        with cgutils.if_unlikely(builder, builder.or_(*ends)):
            context.call_conv.return_user_exc(builder, IndexError, ("a vector is out of bounds",))

    def load(builder: Any, address: Any, value_type: Any) -> Any:
        check(builder, address, value_type)
        return plain["load"](builder, address, value_type)

    def store(builder: Any, value: Any, address: Any) -> None:
        check(builder, address, value.type)
        plain["store"](builder, value, address)

    for each in pkgutil.iter_modules(_simd.__path__, "partwise._simd."):
        module = importlib.import_module(each.name)
        for checked in (pointer, load, store):
            if getattr(module, checked.__name__, None) is plain[checked.__name__]:
                setattr(module, checked.__name__, checked)


def prove_checks() -> None:
    """Fail unless a read that is out of bounds is caught, of either kind."""
    import numpy as np

    from partwise._simd.maps import transpose_block

    block = np.zeros((16, 16), np.int8)
    for stray in (lambda a: a[16, 0], lambda a: transpose_block(a, 32, 0, a)):
        try:
            numba.njit(stray)(block)
        except IndexError:
            continue
        raise SystemExit("the bounds checks are not on")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--only", default="", help="the rows that have this in their names")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        # Before partwise is imported, and in a cache of its own.
        numba.config.BOUNDSCHECK, numba.config.CACHE_DIR = True, scratch
        check_vectors()
        prove_checks()
        from benchmarks.measuring import table, use_threads
        from tests.corruptions import FORMATS, MODELS, tally

        def row(name: str, make: Any) -> tuple[str, int, int]:
            subject = make(Path(tempfile.mkdtemp(dir=scratch)))

            def use() -> None:
                faulthandler.dump_traceback_later(PATIENCE, exit=True)
                subject.use()

            ends = tally(subject._replace(use=use), given.count)
            return name, ends["used"], ends["refused"]

        use_threads(1)
        chosen = (each for each in (FORMATS | MODELS).items() if given.only in each[0])
        table(("File", "Used", "Refused"), (row(*each) for each in chosen))


if __name__ == "__main__":
    main()
