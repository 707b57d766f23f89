"""Integer arithmetic that turns random numbers into tuples of distinct rows."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from .._utils.hashing import GOLDEN_STEP, mixed
from .._utils.jit import also_in_loops, compiled

MAX_RANK = 2**58
"""Tuples can be numbered in int64 up to here, with room for a factor of the largest degree."""


@compiled
def make_distinct(digits: np.ndarray) -> None:
    """Read digit s of each column as the digit-th row that no earlier slot has taken."""
    slots, count = digits.shape
    taken = np.empty(slots, np.int64)
    for t in range(count):
        for s in range(slots):
            row, place = digits[s, t], 0
            for earlier in range(s):
                passed = row >= taken[earlier]
                row += passed
                place += passed
            for later in range(s, place, -1):
                taken[later] = taken[later - 1]
            taken[place] = digits[s, t] = row


@make_distinct.in_numpy(5, lambda digits: digits.size * len(digits))
def _(digits: np.ndarray) -> None:
    for s in range(1, len(digits)):
        for taken in np.sort(digits[:s], axis=0) if s > 1 else digits[:1]:
            digits[s] += digits[s] >= taken


@also_in_loops
def _choose(n: int, k: int) -> int:
    ways = 1
    for i in range(k):
        ways = ways * (n - i) // (i + 1)
    return ways


@compiled
def combinations(ranks: np.ndarray, degree: int) -> np.ndarray:
    """The sets of rows with these ranks in the combinatorial number system, a set a column."""
    rows = np.empty((degree, len(ranks)), np.int64)
    factorials = np.cumprod(np.arange(1.0, degree + 1))
    for t in range(len(ranks)):
        rank = ranks[t]
        for k in range(degree, 1, -1):
            row = max(int((rank * factorials[k - 1]) ** (1 / k) + (k - 1) / 2), k - 1)
            while _choose(row, k) > rank:
                row -= 1
            while _choose(row + 1, k) <= rank:
                row += 1
            rank -= _choose(row, k)
            rows[k - 1, t] = row
        rows[0, t] = rank
    return rows


@combinations.in_numpy(40, lambda ranks, degree: len(ranks) * degree**2)
def _(ranks: np.ndarray, degree: int) -> np.ndarray:
    rows, choose = np.empty((degree, len(ranks)), np.int64), cast(Callable[..., int], _choose)
    for k in range(degree, 1, -1):
        guess = (ranks * float(math.factorial(k))) ** (1 / k) + (k - 1) / 2
        row = np.maximum(guess.astype(np.int64), k - 1)
        while (over := choose(row, k) > ranks).any():
            row -= over
        while (under := choose(row + 1, k) <= ranks).any():
            row += under
        rows[k - 1], ranks = row, ranks - choose(row, k)
    rows[0] = ranks
    return rows


def _counters(start: int, stop: int, *rest: object) -> int:
    return stop - start


@compiled
def hashed(start: int, stop: int, key: int, size: int) -> np.ndarray:
    """A random number below `size` for each counter, the same whoever asks for it."""
    out = np.empty(stop - start, np.int64)
    for i in range(start, stop):
        bits = mixed(np.uint64(key) + np.uint64(i) * GOLDEN_STEP)
        out[i - start] = bits % np.uint64(size)
    return out


@hashed.in_numpy(15, _counters)
def _(start: int, stop: int, key: int, size: int) -> np.ndarray:
    bits = mixed(np.uint64(key) + np.arange(start, stop, dtype=np.uint64) * GOLDEN_STEP)
    return (bits % np.uint64(size)).view(np.int64)


@compiled
def take_turns(start: int, stop: int, run: int, size: int, key: int) -> np.ndarray:
    """The numbers at counters start to stop: each below `size`, `run` times, from a
    random first.
    """
    out = np.empty(stop - start, np.int64)
    cycle = run * size
    firsts = hashed(start // cycle, (stop - 1) // cycle + 1, key, size)
    i = start
    while i < stop:
        turn = (firsts[i // cycle - start // cycle] + i // run) % size
        left = run - i % run
        for _ in range(min(cycle - i % cycle, stop - i)):
            out[i - start] = turn
            i, left = i + 1, left - 1
            if not left:
                turn, left = (turn + 1 if turn + 1 < size else 0), run
    return out


@take_turns.in_numpy(12, _counters)
def _(start: int, stop: int, run: int, size: int, key: int) -> np.ndarray:
    counters, cycle = np.arange(start, stop), run * size
    firsts = hashed(start // cycle, (stop - 1) // cycle + 1, key, size)
    return (firsts[counters // cycle - start // cycle] + counters // run) % size


@compiled
def permuted(start: int, stop: int, size: int, keys: np.ndarray) -> np.ndarray:
    """Places start to stop of a random permutation of range(size), without storing it.

    A Feistel network permutes a power of four; repeating it walks back into the range.
    """
    half = np.uint64(4)
    while 1 << (2 * np.int64(half)) < size:
        half += np.uint64(1)
    mask = (np.uint64(1) << half) - np.uint64(1)
    out = np.empty(stop - start, np.int64)
    for i in range(start, stop):
        x = np.uint64(i)
        while True:
            left, right = x >> half, x & mask
            for key in keys:
                left, right = right, left ^ (mixed(right + np.uint64(key)) & mask)
            x = (left << half) | right
            if x < np.uint64(size):
                break
        out[i - start] = x
    return out


@permuted.in_numpy(200, _counters)
def _(start: int, stop: int, size: int, keys: np.ndarray) -> np.ndarray:
    half = np.uint64(max((int(size - 1).bit_length() + 1) // 2, 4))
    mask, out = (np.uint64(1) << half) - np.uint64(1), np.arange(start, stop, dtype=np.uint64)
    walking = np.arange(len(out))
    while len(walking):
        left, right = out[walking] >> half, out[walking] & mask
        for key in keys:
            left, right = right, left ^ (mixed(right + np.uint64(key)) & mask)
        out[walking] = (left << half) | right
        walking = walking[out[walking] >= size]
    return out.view(np.int64)


@compiled
def advance(
    current: np.ndarray, low: np.ndarray, high: np.ndarray, follows: np.ndarray, out: np.ndarray
) -> int:
    """Write the tuples from `current` on into the columns of `out`, and return their number.

    Slot s runs over low[s] <= row < high[s], above the slot before it if it `follows` that one.
    `current[0]` reaches `high[0]` when no tuple is left.
    """
    last = len(current) - 1
    count = 0
    while count < out.shape[1] and current[0] < high[0]:
        run = min(high[last] - current[last], out.shape[1] - count)
        _write_run(current, count, run, out)
        count += run
        current[last] += run
        s = last
        while s > 0 and current[s] == high[s]:
            s -= 1
            current[s] += 1
        for later in range(s + 1, last + 1):
            current[later] = current[later - 1] + 1 if follows[later] else low[later]
    return count


advance.takes(lambda current, low, high, follows, out: 30 * out.shape[1] / (high[-1] - low[-1] + 1))


@compiled
def _write_run(current: np.ndarray, first: int, run: int, out: np.ndarray) -> None:
    for s in range(len(current)):
        for i in range(run):
            out[s, first + i] = current[s] + i * (s == len(current) - 1)


@_write_run.in_numpy()
def _(current: np.ndarray, first: int, run: int, out: np.ndarray) -> None:
    out[:, first : first + run] = current[:, None]
    out[-1, first : first + run] += np.arange(run)
