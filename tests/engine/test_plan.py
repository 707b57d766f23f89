"""Plans tell the truth, graphs stay linear, and what cannot finish is refused."""

import shutil
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.utils import key_split
from helpers import SAMPLED, chunked, quiet, small_memory

import ustat_dask as ud
from ustat_dask.engine.job import Job

X = np.random.default_rng(0).normal(size=(4000, 2))


def huge(rows, features=64):
    return da.zeros((rows, features), chunks=(100_000, features), dtype="f4")


def test_a_plan_says_what_it_will_do():
    plan = ud.plan("distance", huge(10**8), rng=5)
    text = str(plan)
    for words in (
        "balanced: a pair statistic",
        "tuples",
        "passes",
        "bytes moved",
        "tasks",
        "per task",
    ):
        assert words in text
    assert (plan.passes, plan.to_dict()["seed"]) == (2, 5)
    assert plan.peak_memory < 400e6


@pytest.mark.parametrize("design", SAMPLED)
def test_passes_and_tasks_are_those_of_the_run(design, out_of_core):
    reads, names = [], []

    def counted(block):
        reads.append(1)
        return block

    rows = chunked(X, 200).map_blocks(counted, meta=X[:0])
    plan = ud.plan("distance", rows, design=design, n_tuples=30_000, rng=0)
    with Callback(pretask=lambda key, *_: names.append(key_split(key))):
        result = plan.run()
    assert -(-len(reads) // 20) == plan.passes
    assert result.n_tuples == plan.n_tuples
    assert 0.7 * plan.n_tasks <= len(names) <= plan.n_tasks
    assert {"ustat-merge"} < set(names)
    assert "ustat" not in names
    assert result == plan.run() == ud.ustat("distance", rows, design=design, n_tuples=30_000, rng=0)


@pytest.mark.parametrize("least_relayed", [1, np.inf], ids=["relays", "no relays"])
@pytest.mark.parametrize("design", SAMPLED)
def test_graphs_grow_linearly(design, least_relayed, monkeypatch):
    """Relays add a few tasks a block where they begin, so each way is tried by itself."""
    monkeypatch.setattr("ustat_dask.engine.shuffle._LEAST_RELAYED", least_relayed)
    monkeypatch.setattr("ustat_dask.engine.shuffle._SMALL_MESSAGE_BYTES", np.inf)
    small, large = (
        ud.plan(
            "distance", huge(rows), design=design, n_tuples=10**6 if design == "subsample" else rows
        ).n_tasks
        for rows in (4 * 10**6, 4 * 10**7)
    )
    assert large <= 11 * small


def test_chunks_are_not_held_between_passes(out_of_core):
    live, most = weakref.WeakValueDictionary(), [0]

    def tracked(block):
        block = block.copy()
        live[id(block)] = block
        most[0] = max(most[0], len(live))
        return block

    rows = chunked(X, 200).map_blocks(tracked, meta=X[:0])
    with dask.config.set(scheduler="sync"):
        for design in ("complete", *SAMPLED):
            ud.ustat(
                "distance", rows, design=design, n_tuples=None if design == "complete" else 30_000
            )
    assert 0 < most[0] <= 3


def test_a_local_shuffle_leaves_no_files(out_of_core, tmp_path):
    with dask.config.set(temporary_directory=str(tmp_path)):
        seen = []
        with Callback(posttask=lambda *_: seen.extend(tmp_path.glob("*/*.messages"))):
            ud.ustat("distance", chunked(X, 500), n_tuples=10_000)
    assert seen
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("call", [ud.plan, ud.ustat])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": "complete"}, r"past the limit of 1e\+13; design='auto'"),
        ({"n_tuples": 10**12}, "past the limit"),
        ({"design": "balanced", "n_tuples": 10**18}, "past the limit"),
        ({"design": ud.designs.Subsample(sizes=[10**7])}, "past the limit"),
    ],
)
def test_a_run_that_could_never_finish_is_refused(call, options, message):
    with pytest.raises(ValueError, match=message):
        call("distance", huge(10**8), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": "balance"}, "unknown design"),
        ({"design": "complete", "n_tuples": 5}, "n_tuples cannot apply"),
        ({"design": "without_replacement", "n_tuples": 10**7}, "cannot draw"),
        ({"design": ud.designs.Subsample(sizes=(5, 5))}, "2 sizes for 1 sample"),
        ({"design": ud.designs.Subsample(sizes=(5000,))}, "from 2 to 4,000 rows"),
        ({"design": ud.designs.Subsample(sizes=(5,)), "n_tuples": 5}, "fixes the tuples"),
        ({"n_tuples": 0}, "positive whole number"),
        ({"n_tuples": 2.5}, "positive whole number"),
        ({"n_tuples": float("nan")}, "positive whole number"),
        ({"tolerance": -1}, "positive finite number"),
        ({"rng": "x"}, "rng must be"),
        ({"nan_policy": "propagate"}, "'raise' or 'omit'"),
        ({"dim": "time"}, "no named dimensions"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ud.ustat("distance", X, **options)


def test_a_result_replays_from_its_seed():
    for rng in None, np.random.default_rng(3):
        result = ud.ustat("distance", X, n_tuples=1000, rng=rng)
        assert ud.ustat("distance", X, n_tuples=1000, rng=result.seed) == result
        assert (
            ud.ustat("distance", X, n_tuples=1000, rng=result.seed + 1).estimate != result.estimate
        )


def test_balanced_says_when_it_needs_more_tuples_than_asked():
    with pytest.warns(UserWarning, match="every row"):
        assert ud.ustat("distance", X, design="balanced", n_tuples=100).n_tuples > len(X)


def test_progress(capsys):
    ud.ustat("distance", X, progress=True)
    shown = capsys.readouterr()
    assert (shown.out, "distance, complete [###" in shown.err, "100%" in shown.err) == (
        "",
        True,
        True,
    )
    ud.ustat("distance", X)
    assert capsys.readouterr().err == ""


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_a_plan_draws_its_graph(tmp_path):
    ud.plan("distance", X, design="balanced").visualize(str(tmp_path / "plan.svg"))
    assert "meet" in (tmp_path / "plan.svg").read_text()


@pytest.mark.parametrize("design", ["replacement", "without_replacement", "bernoulli"])
def test_few_wide_rows_are_read_again_rather_than_sent(design):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 2000)), rng.normal(0.1, size=(45, 2000))
    options = {"design": design, "n_tuples": 1200, "rng": 0}
    with small_memory(20 * 16_000), quiet():
        plan = ud.plan("distance", chunked(x, 20), **options)
        assert plan.passes == 2 and plan.bytes_moved < x.nbytes
        far, near = (
            ud.ustat("energy", *own, **options, cluster=[np.arange(60) // 2, None])
            for own in [(chunked(x, 20), chunked(y, 20)), (x, y)]
        )
    assert far == near


def test_a_plan_runs_the_graph_that_it_printed(monkeypatch):
    @ud.kernel(degrees=2)
    def gap(a, b):
        return abs(a - b)[:, 0]

    built, build = [], Job.build
    monkeypatch.setattr(Job, "build", lambda *given: built.append(1) or build(*given))
    for kernel in "distance", gap:
        built.clear()
        plan = ud.plan(kernel, chunked(X, 1000), n_tuples=5000, rng=0)
        assert "tasks" in repr(plan)
        result = plan.run()
        assert len(built) == 1
        assert plan.run() == result == ud.ustat(kernel, chunked(X, 1000), n_tuples=5000, rng=0)


@pytest.mark.parametrize(("kernel", "design"), [("vus", "complete"), ("vus", "balanced")])
def test_the_parts_of_a_table_are_read_once_a_pass(kernel, design):
    reads = []
    values = da.map_blocks(
        lambda b: reads.append(len(b)) or b, chunked(X[:, 0], 500), meta=X[:0, 0]
    )
    with small_memory(8000):
        plan = ud.plan(kernel, *ud.split(values, np.arange(len(X)) % 3), design=design, tolerance=1)
        plan.run()
    assert sum(reads) == plan.passes * len(X) == 2 * len(X)
