"""Sums of a pair function over a visitor's rows, for each of a node's rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..designs.exact.base import exact_of
from ..samples.rows import Picked, Rows, take
from ..tuples.contract import batch_of, width_of
from ..tuples.tile_kernels import TileKernel
from .pairs import Pairs

_TILE_PAIRS = 2**17


class Role(NamedTuple):
    """The part that a node's own rows play in a term."""

    term: int
    own: int
    """Their sample."""
    guest: int
    """That of the visitor's rows."""


def roles_of(pairs: Pairs) -> list[Role]:
    return [
        Role(term, *samples)
        for term, (p, q, _) in enumerate(pairs.terms)
        for samples in dict.fromkeys([(p, q), (q, p)])
    ]


def row_sums(
    pairs: Pairs, role: Role, own: Rows, guest: Rows, same: bool, worked: Callable[[], None]
) -> np.ndarray:
    """Sums of shape (rows, values). If `same`, the guests are the first own rows, less itself."""
    exact, size, guests = exact_of(pairs.kernel), own.size, guest.size
    if exact is not None and (quick := exact.sums_over(own, guest, role.own)) is not None:
        return quick[:, None]
    sums = np.empty((size, width_of(pairs.kernel)))
    step = max((_TILE_PAIRS if _on_tiles(pairs) else batch_of(pairs.kernel)) // guests, 1)
    for top in range(0, size, step):
        rows = take(own, slice(top, top + step))
        sums[top : top + step] = matrix(pairs, role, rows, guest, top if same else None).sum(axis=1)
        worked()
    return sums


def _on_tiles(pairs: Pairs) -> bool:
    return isinstance(pairs.kernel, TileKernel) and pairs.kernel.support == "all"


def matrix(pairs: Pairs, role: Role, own: Rows, guest: Rows, offset: int | None) -> np.ndarray:
    """Values of shape (own, guests, values). Own row i is guest i + `offset`, with the entry 0."""
    kernel, shape, skipped = pairs.kernel, (len(own[0]), len(guest[0])), None
    if offset is not None and offset < shape[1]:
        skipped = np.eye(*shape, offset, dtype=bool)
    if isinstance(kernel, TileKernel) and _on_tiles(pairs):
        values = np.stack(kernel.tile(own[0], guest[0], np.float64, skipped), axis=-1)
        if skipped is not None:
            values[skipped] = 0
        return pairs.finite(values)
    i, j = np.arange(shape[0]).repeat(shape[1]), np.tile(np.arange(shape[1]), shape[0])
    if skipped is None:
        return _in_order(pairs, role, Picked(own, i), Picked(guest, j)).reshape(*shape, -1)
    values, used = np.zeros((*shape, width_of(kernel))), ~skipped
    if used.any():
        at = used.ravel()
        values[used] = _in_order(pairs, role, Picked(own, i[at]), Picked(guest, j[at]))
    return values


def _in_order(pairs: Pairs, role: Role, own: Picked, guest: Picked) -> np.ndarray:
    if role.own == role.guest and not pairs.kernel.symmetric:
        return (pairs.values((own, guest)) + pairs.values((guest, own))) / 2
    return pairs.values((own, guest) if role.own <= role.guest else (guest, own))
