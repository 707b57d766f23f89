"""Tags of 64 bits: random ones from a counter or an id by SplitMix64, and numbers for them."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from .jit import compiled, per_row, read_only

GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)


@compiled
def mixed(x: np.uint64) -> np.uint64:
    """No two inputs give the same output."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def combined(tags: Sequence[np.ndarray]) -> np.ndarray:
    """For each row, one tag for its tags in several arrays. Their order matters."""
    return reduce(lambda one, other: _both(read_only(one), read_only(other)), tags)


@compiled
def _both(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    tags = np.empty(len(one), np.uint64)
    for i in range(len(one)):
        tags[i] = mixed(mixed(one[i] + GOLDEN_STEP) + other[i])
    return tags


@compiled
def numbered(tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct tags as they first come: each row's number, each number's first row."""
    numbers, first = np.empty(len(tags), np.uint32), np.empty(len(tags), np.int64)
    distinct, count, done, bits = np.empty(len(tags), np.uint64), 0, 0, 6
    while done < len(tags):  # a table that grows as it fills stays in cache the longest
        bits += 2
        slots, slot = np.full(1 << bits, -1, np.int32), np.int64(-1)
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
    return numbers.view(np.int32), first[:count].copy()


@per_row
def _slot(tag: np.uint64, slots: np.ndarray, distinct: np.ndarray, bits: int) -> np.uint64:
    """The slot that has this tag's number, or else the free one for it."""
    slot = (tag * GOLDEN_STEP) >> np.uint64(64 - bits)
    while slots[slot] >= 0 and distinct[np.uint64(slots[slot])] != tag:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


def places_in(known: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Where each tag stands among some distinct ones; past their end if it is not among them."""
    return numbered(read_only(np.concatenate([known, tags])))[0][len(known) :]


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
