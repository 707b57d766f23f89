"""The mass below a level, while masses are still being added.

It is a tree of 16 branches a node. A node holds the mass before each of its branches, so a question
reads one number a node, and an addition is one vector operation a node.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .compiler import before_compiling
from .jit import also_in_loops, per_row

if TYPE_CHECKING:
    from numba import types

    from .compat import Context, Signature

_BRANCHES = 16
_BITS, _LAST = np.uint64(4), np.uint64(_BRANCHES - 1)


@also_in_loops
def room_for(levels: int) -> int:
    """The length of a tree for the levels 0 to `levels`."""
    room, last = np.int64(0), np.uint64(levels)
    while last:
        room, last = room + np.int64(last | _LAST) + 1, last >> _BITS
    return int(room)


@per_row
def add(tree: np.ndarray, levels: int, level: int, mass: float) -> None:
    start, last, at = np.uint64(0), np.uint64(levels), np.uint64(level)
    while last:
        _add_after(tree, start + (at & ~_LAST), at & _LAST, mass)
        start, last, at = start + (last | _LAST) + np.uint64(1), last >> _BITS, at >> _BITS


@per_row
def below(one: np.ndarray, other: np.ndarray, levels: int, level: int) -> tuple[float, float]:
    """The mass of one tree below a level, and that of another up to it."""
    start, last, at, after = np.uint64(0), np.uint64(levels), np.uint64(level), np.uint64(level + 1)
    under = up_to = 0
    while last:
        under, up_to = under + one[start + at], up_to + other[start + after]
        start += (last | _LAST) + np.uint64(1)
        last, at, after = last >> _BITS, at >> _BITS, after >> _BITS
    return under, up_to


def _add_after(tree: np.ndarray, node: np.uint64, branch: np.uint64, mass: float) -> None:
    tree[int(node + branch) + 1 : int(node) + _BRANCHES] += mass


@before_compiling
def _add_in_one_step() -> None:
    from numba.extending import intrinsic, overload

    add_vector: Callable[..., object] = intrinsic(_as_one_vector)
    overload(_add_after, strict=False)(
        lambda *types: lambda tree, node, branch, mass: add_vector(tree, node, branch, mass)
    )


def _as_one_vector(
    context: object,
    tree: "types.Array",
    node: "types.Type",
    branch: "types.Type",
    mass: "types.Type",
) -> tuple["Signature", Callable[..., object]]:
    """Numba would unroll so short a loop into single additions."""
    from llvmlite import ir
    from numba import types

    def generate(
        context: "Context", code: ir.IRBuilder, signature: "Signature", values: tuple[ir.Value, ...]
    ) -> object:
        def repeated(value: ir.Value) -> ir.Value:
            empty = ir.VectorType(value.type, _BRANCHES)(None)
            first = code.insert_element(empty, value, ir.IntType(32)(0))
            return code.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), _BRANCHES)(None))

        array, start, own, masses = *values[:2], repeated(values[2]), repeated(values[3])
        after = code.icmp_signed(">", own.type(list(range(_BRANCHES))), own)
        data = context.make_array(tree)(context, code, array).data
        place = code.bitcast(code.gep(data, [start]), masses.type.as_pointer())
        plus = code.fadd if isinstance(tree.dtype, types.Float) else code.add
        added = code.select(after, masses, masses.type(None))
        code.store(plus(code.load(place, align=4, typ=masses.type), added), place, align=4)
        return context.get_dummy_value()

    return types.void(tree, types.uint64, types.int32, tree.dtype), generate
