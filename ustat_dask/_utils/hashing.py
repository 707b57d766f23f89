"""Tags of 64 bits: random ones from a counter or an id by SplitMix64, and numbers for them."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

import numpy as np
import pandas as pd

from .jit import also_in_loops, in_place, per_row, read_only

GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)
_SAMPLED = 2**12
_Bits = TypeVar("_Bits", np.uint64, np.ndarray)


@also_in_loops
def mixed(x: _Bits) -> _Bits:
    """No two inputs give the same output."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def hashed(bits: np.ndarray, salt: np.uint64) -> np.ndarray:
    """A tag for each number. Another salt gives other tags."""
    tags = np.empty(len(bits), np.uint64)
    _hash(read_only(bits), salt, tags)
    return tags


@in_place
def _hash(bits: np.ndarray, salt: np.uint64, tags: np.ndarray) -> None:
    offset = mixed(salt + GOLDEN_STEP)
    for i in range(len(bits)):
        tags[i] = mixed(bits[i] + offset)


@_hash.in_numpy(8)
def _(bits: np.ndarray, salt: np.uint64, tags: np.ndarray) -> None:
    tags[:] = mixed(bits + mixed(salt + GOLDEN_STEP))


def combined(tags: Sequence[np.ndarray]) -> np.ndarray:
    """For each row, one tag for its tags in several arrays. Their order matters."""
    return reduce(_both, tags)


def _both(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    tags = np.empty(len(one), np.uint64)
    _hash_both(read_only(one), read_only(other), tags)
    return tags


@in_place
def _hash_both(one: np.ndarray, other: np.ndarray, tags: np.ndarray) -> None:
    for i in range(len(one)):
        tags[i] = mixed(mixed(one[i] + GOLDEN_STEP) + other[i])


@_hash_both.in_numpy(15)
def _(one: np.ndarray, other: np.ndarray, tags: np.ndarray) -> None:
    tags[:] = mixed(mixed(one + GOLDEN_STEP) + other)


def numbered(tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct tags as they first come: each row's number, each number's first row."""
    tags = read_only(tags.astype(np.uint64, copy=False))
    numbers, first = np.empty(len(tags), np.uint32), np.empty(len(tags), np.int64)
    distinct, count, done, bits = np.empty(len(tags), np.uint64), 0, 0, 8
    while done < len(tags):  # a table that grows as it fills stays in cache the longest
        bits += 2
        table = distinct, np.full(1 << bits, -1, np.int32), bits
        count, done = _number(tags, numbers, first, table, count, done)
    return numbers.view(np.int32), first[:count].copy()


@in_place
def _number(
    tags: np.ndarray, numbers: np.ndarray, first: np.ndarray, table: tuple, count: int, done: int
) -> tuple[int, int]:
    """Go on until the table is a third full. Return the numbers given, and the rows done."""
    (distinct, slots, bits), slot = table, np.int64(-1)
    for number in range(count):
        slots[_slot(distinct[number], slots, distinct, bits)] = number
    while done < len(tags) and 3 * count < len(slots):
        if slot < 0 or tags[done] != tags[done - 1]:
            slot = np.int64(_slot(tags[done], slots, distinct, bits))
        if slots[slot] < 0:
            slots[slot], distinct[count], first[count] = count, tags[done], done
            count += 1
        numbers[np.uint64(done)] = slots[np.uint64(slot)]
        done += 1
    return count, done


@_number.in_numpy(15)
def _(tags: np.ndarray, numbers: np.ndarray, first: np.ndarray, *rest: object) -> tuple[int, int]:
    codes, distinct = pd.factorize(tags)
    numbers[:] = codes
    first[: len(distinct)] = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return len(distinct), len(tags)


@per_row
def _slot(tag: np.uint64, slots: np.ndarray, distinct: np.ndarray, bits: int) -> np.uint64:
    """The slot that has this tag's number, or else the free one for it."""
    slot = (tag * GOLDEN_STEP) >> np.uint64(64 - bits)
    while slots[slot] >= 0 and distinct[np.uint64(slots[slot])] != tag:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


def has_few_values(keys: np.ndarray) -> bool:
    """Whether a sample suggests so few distinct keys that counting them beats sorting."""
    if len(keys) < 8 * _SAMPLED:
        return False
    sample = np.sort(keys[:: len(keys) // _SAMPLED])
    return 4 * int(np.count_nonzero(sample[1:] == sample[:-1])) > len(sample)


def places_in(known: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Where each tag stands among some distinct ones; past their end if it is not among them."""
    return numbered(np.concatenate([known, tags]))[0][len(known) :]


def factorized(values: np.ndarray | pd.Series | pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
    """Each value's number, or -1 for a gap; and the distinct values, as objects."""
    if values.dtype == object or getattr(values.dtype, "storage", None) == "python":
        # Given nothing but texts, pandas compares them only up to a zero character.
        codes, distinct = pd.factorize(np.append(np.asarray(values), np.array(None)))
        return codes[:-1], distinct
    codes, distinct = pd.factorize(values)
    return codes, np.asarray(distinct, object)


_HALF = np.uint64(32)


def packed(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each row, one tag from which half of each of its two can be read again."""
    return (one << _HALF) | (other >> _HALF)


def unpacked(tags: np.ndarray) -> list[np.ndarray]:
    """The two halves of `packed` tags, and a tag for both. Each leaves the top two bits free."""
    one = tags >> _HALF
    return [one, tags & np.uint64(2**32 - 1), (tags ^ one) & np.uint64(2**62 - 1)]
