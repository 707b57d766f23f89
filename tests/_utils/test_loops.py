"""The two forms of each loop agree, and a loop is compiled only once that pays."""

import gc
import os
import pickle
import sys
from functools import partial

import both_forms
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLED, key_ranges_of, python, quiet, small_memory
from hypothesis import given, settings
from hypothesis import strategies as st

import ustat_dask as ud
from ustat_dask._utils import compiler, jit, sorting
from ustat_dask._utils.sums import sums_after, sums_before

FRESH = os.environ | {jit.SETTING: ""}


def table(rows=600):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, rows))
    columns = {"x": x, "s": (x + noise).round(1), "t": noise.round(), "y": x > 0, "e": noise < 1}
    columns |= {"w": rng.random(rows), "g": rng.integers(9, size=rows), "k": np.arange(rows) % 3}
    return pd.DataFrame(columns | {"name": rng.choice(["é", "a b", "漢字", ""], rows)})


def of_tables():
    data = table()
    calls = [
        partial(ud.auc, "y", "s"),
        partial(ud.auc, "y", "x", baseline="s"),
        partial(ud.vus, "k", "s"),
        partial(ud.average_precision, "y", "s"),
        partial(ud.kendall_tau, "t", "s"),
        partial(ud.concordance, "t", risk="s", event="e"),
        partial(ud.roc_curve, "y", "t", [0.1, 0.5], baseline="s"),
        partial(ud.pr_curve, "y", "t"),
    ]
    within = {"within": "g", "average": "tuples"}
    for options in {}, {"cluster": "name"}, {"groupby": "g"}, within:
        for call in calls[: 6 if options is within else None]:
            yield partial(call, data=data, **options)
            yield partial(call, data=data, sample_weight="w", **options)
    yield partial(ud.auc, "y", "s", data=data, within="g", average="rows")
    yield partial(ud.auc, "y", "s", data=data, within="g", average="rows", cluster="k")
    yield partial(ud.auc, data.y, data.s, cluster=data.name.to_numpy(str))
    yield partial(ud.roc_curve, "y", "x", [0.2], data=data, design="binned", rng=0)
    yield partial(ud.ustat, "gini", data.x, groupby=data.g)
    yield partial(ud.trend, data.s[:90], data.x[:90])
    yield partial(ud.trend, *np.random.default_rng(0).normal(size=(2, 2100)))
    yield partial(ud.auc, np.arange(2**15) % 3 == 0, np.arange(2**15) % 50)


def of_vectors():
    rows, labels = np.random.default_rng(0).normal(size=(300, 12)), np.arange(300) % 7
    for design in "complete", *SAMPLED:
        options = {"design": design, "rng": 0, "n_tuples": None if design == "complete" else 30_000}
        yield partial(ud.ustat, "distance", rows.astype("f4"), **options)
        yield partial(ud.ustat, "mmd", rows[:150, :2], rows[150:, :2], **options)
        yield partial(ud.ustat, ud.kernels.OfDistance(np.log), rows, **options)
        yield partial(ud.ustat, "triplet", (rows[:60].round(), labels[:60]), **options)
    yield partial(ud.ustat, ud.kernel(degrees=2)(lambda a, b: a * b), rows[:, 0])
    yield partial(ud.verification, rows, labels, rng=0)
    yield partial(ud.silhouette, rows, labels)
    yield partial(ud.distance_correlation, rows[:, :5], rows[:, 5:])


def out_of_core():
    data = {name: da.from_array(own.to_numpy(), 100) for name, own in table().iloc[:, :8].items()}
    with key_ranges_of(4):
        ud.auc(data["y"], data["x"])
        ud.vus(data["k"], data["t"], cluster=data["g"])
    with small_memory(64):
        ud.auc(data["y"], data["x"])
        ud.auc(data["y"], data["x"], groupby=data["k"])


def test_every_twin_agrees_with_its_loop(monkeypatch):
    with quiet(), both_forms.compared(calls_a_loop=12) as seen:
        compared = set()
        for call in *of_tables(), *of_vectors(), out_of_core:
            call()
            compared |= seen.keys()
            seen.clear()
        monkeypatch.setattr(sorting, "numpy_sorts_fast", lambda: False)
        ud.auc("y", "x", data=table())
    loops = (own for own in gc.get_objects() if type(own) is jit.Loop)
    twinned = {own for own in loops if own.plain is not own.function}
    inner = {"_write_run"}
    assert {own.__name__ for own in twinned - compared - seen.keys()} <= inner


KEYS = st.lists(
    st.one_of(st.integers(0, 2**64 - 1), st.integers(0, 5), st.integers(2**60, 2**60 + 99)),
    max_size=80,
)


@settings(max_examples=60)
@given(keys=KEYS, cuts=st.lists(st.integers(0, 80), max_size=4))
def test_keys_that_differ_only_in_their_last_bits_are_sorted(keys, cuts):
    edges = np.array(sorted([0, len(keys), *(min(cut, len(keys)) for cut in cuts)]))
    segments = np.arange(len(edges) - 1).repeat(np.diff(edges))
    order, in_order = sorting._by_packing(np.array(keys, np.uint64), edges)
    assert order.tolist() == sorted(range(len(keys)), key=lambda i: (segments[i], keys[i]))
    assert in_order.tolist() == [keys[i] for i in order]


def test_running_sums_keep_the_digits_of_each_segment():
    values, edges = np.array([1e30, 1, 2, 3, 4, 5, 1e-30, 1e-30]), np.array([0, 1, 1, 6, 8])
    assert sums_before(values, edges).tolist() == [0, 0, 1, 3, 6, 10, 0, 1e-30]
    assert sums_after(values, edges).tolist() == [0, 14, 12, 9, 5, 0, 1e-30, 0]


def total(values):
    found = 0.0
    for value in values:
        found += value
    return found


@pytest.fixture
def loop(monkeypatch):
    """Its plain form would take a microsecond a value, and it is in no cache."""
    monkeypatch.setattr(compiler, "cache_on_disk", lambda *_: None)
    own = jit.compiled(total)
    own.in_numpy(1000)(np.sum)
    with jit.compiling_after(0.6):
        yield own


def test_a_loop_is_compiled_for_each_type_once_that_pays(loop):
    assert loop(np.ones(100_000)) == 100_000 and not loop.machine_code.run.signatures
    assert loop(np.ones(700_000)) == 700_000 and len(loop.machine_code.run.signatures) == 1
    assert loop(np.ones(9, "f4")) == 9 and len(loop.machine_code.run.signatures) == 1


def test_many_short_calls_add_up(loop, monkeypatch):
    clock = iter(np.arange(99) * 0.1)
    monkeypatch.setattr(jit.time, "perf_counter", lambda: next(clock))
    compiled = [loop(np.ones(3)) and bool(loop.machine_code.run.signatures) for _ in range(9)]
    assert compiled[:5] == [False] * 5 and compiled[-2:] == [True, True]


def test_a_large_run_compiles_at_once(loop):
    with jit.large_run():
        loop(np.ones(100))
        assert not loop.machine_code.run.signatures
        loop(np.ones(10_000))
    assert loop.machine_code.run.signatures


def test_a_worker_tells_a_large_run_by_its_arrays(loop):
    loop.in_numpy(5)(np.sum)
    assert loop(np.ones(10**6)) and not loop.machine_code.run.signatures
    assert loop(np.ones(2 * 10**6)) and loop.machine_code.run.signatures


def test_a_loop_travels_by_its_name():
    assert pickle.loads(pickle.dumps(sorting._sort)) is sorting._sort


@pytest.mark.parametrize("text", ["soon", "-1", "nan"])
def test_a_bad_setting(monkeypatch, text):
    monkeypatch.setenv(jit.SETTING, text)
    with pytest.raises(ValueError, match=f"USTAT_COMPILE_AFTER is '{text}'; it must be some"):
        jit._seconds_from_setting()


SMALL_CALLS = """
import sys, numpy as np, ustat_dask as ud
from ustat_dask._utils import jit
jit.time = type("Still", (), {"perf_counter": float})  # a busy machine has no say
rng = np.random.default_rng(0)
y, user = rng.integers(2, size=100_000), rng.integers(2000, size=100_000)
x, score = rng.normal(y, size=(2, 100_000))
for options in {}, {"cluster": user}, {"groupby": user}:
    ud.auc(y, score, **options), ud.auc(y, score.astype("f4"), **options)
ud.kendall_tau(x, score), ud.roc_curve(y, score), ud.concordance(x, risk=score, event=y)
ud.trend(x[:500], np.arange(500)), ud.ustat("distance", rng.normal(size=(2000, 64)))
print("numba" in sys.modules)
"""


def test_small_input_does_not_even_import_the_compiler():
    assert python("-c", SMALL_CALLS, env=FRESH).strip() == "False"


@pytest.mark.parametrize("watched", [True, False])
def test_a_long_compile_is_announced_once_on_a_terminal(monkeypatch, capsys, watched):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: watched)
    monkeypatch.setattr(compiler._Process, "has_told", False)
    monkeypatch.setattr(compiler._Process, "seconds", 0.0)
    monkeypatch.setattr(compiler, "cache_on_disk", lambda *_: None)
    with compiler.compiling():
        pass
    assert not capsys.readouterr().err
    monkeypatch.setattr(compiler._Process, "seconds", 1.95)
    for _ in range(2):
        with compiler.compiling():
            compiler.time.sleep(0.5)
    assert capsys.readouterr().err.count("is compiling its loops") == watched


AFTER_WARMING = """
import gc, numpy as np, ustat_dask as ud
from ustat_dask._utils import jit
rng = np.random.default_rng(0)
y, (x, score) = rng.integers(2, size=2 * 10**6), rng.normal(size=(2, 2 * 10**6))
user = rng.integers(10**4, size=len(y))
ud.auc(y, score), ud.auc(y, score, cluster=user), ud.auc(y, score, groupby=user)
ud.kendall_tau(x, score), ud.roc_curve(y, score), ud.ustat("distance", rng.normal(size=(30_000, 9)))
loops = [own for own in gc.get_objects() if type(own) is jit.Loop and "machine_code" in vars(own)]
print([own.__name__ for own in loops if own.machine_code.run.stats.cache_misses], len(loops) > 9)
"""


@pytest.mark.long
def test_after_warming_large_calls_compile_nothing(tmp_path):
    env = FRESH | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert "ready on this machine" in python("-m", "ustat_dask", "warm", env=env)
    assert python("-c", AFTER_WARMING, env=env).strip() == "[] True"


def test_warming_reaches_every_worker(client, capsys, monkeypatch):
    from ustat_dask.cli import command, warm

    def mark():
        import os

        os.environ["WARMED"] = "yes"

    monkeypatch.setattr(warm, "compile_loops", mark)
    assert command.main(["warm", "--scheduler", client.scheduler.address]) == 0
    assert "ready on 2 workers" in capsys.readouterr().out
    assert list(client.run(os.getenv, "WARMED").values()) == ["yes", "yes"]
