"""Models and checkpoints on disk."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import exit_code
from test_estimators import classes, quick_metric
from test_minimize import PAIRWISE, ZERO, X, slope, squared, y

from ustat_dask.learn import (
    Fit,
    KPartiteRanker,
    MetricLearner,
    MinimumVolumeSet,
    Risk,
    checkpoints,
    minimize,
    saving,
)

FORMAT_1 = Path(__file__).parent / "format_1"
OPTIONS = {"erm": {"n_tuples": 4000}, "sgd": {"steps": 3500, "batch_size": 8}}
STRETCHED = X * [1, 30, 0.1], y


def fit_until_killed(method, path):
    checkpoints._WRITING_SHARE = np.inf
    calls = iter(range(9))

    def die(x, step):
        if next(calls) == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    options = {"x0": ZERO, "method": method, **OPTIONS[method]}
    minimize(PAIRWISE, STRETCHED, checkpoint=str(path), callback=die, **options)


@pytest.mark.parametrize("method", OPTIONS)
def test_a_killed_fit_resumes_to_the_same_result(method, tmp_path):
    path = tmp_path / "state.npz"
    assert exit_code(fit_until_killed, method, path) == -signal.SIGKILL
    seen = []

    def counting(w, a, b):
        seen.append(len(a[1]))
        return slope(w, a, b)

    risk = Risk(squared, counting, degrees=2, symmetric=True)
    options = {"x0": ZERO, "method": method, **OPTIONS[method]}
    resumed = minimize(risk, STRETCHED, checkpoint=path, **options)
    work, seen[:] = sum(seen), []
    whole = minimize(risk, STRETCHED, rng=resumed.seed, **options)
    assert (resumed.x.tolist(), resumed.risk) == (whole.x.tolist(), whole.risk)
    assert resumed.history.equals(whole.history)
    assert work < sum(seen) - 8000


@pytest.mark.parametrize("model", [KPartiteRanker(), quick_metric(steps=2500)], ids=str)
def test_an_interrupted_estimator_resumes(model, tmp_path, monkeypatch):
    table, write, writes = classes((200, 100)), saving.write, iter(range(99))

    def interrupted(*arguments):
        write(*arguments)
        if next(writes) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "_WRITING_SHARE", np.inf)
    monkeypatch.setattr(saving, "write", interrupted)
    whole = model.set_params(random_state=1).fit(*table).loss_curve_
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=tmp_path / "state.npz").fit(*table)
    assert model.set_params(random_state=None).fit(*table).loss_curve_.tolist() == whole.tolist()


@pytest.mark.parametrize(
    ("sample", "options", "cause"),
    [
        ((X, y), {"rng": 1}, "rng"),
        ((X, y), {"penalty": 1}, "penalty"),
        ((X, y), {"x0": ZERO + 1}, "x0"),
        ((X, y), {"n_tuples": 999}, "n_tuples"),
        ((X[1:], y[1:]), {}, "numbers of rows"),
        ((X, 2 * y), {}, "the samples or the risk"),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused(sample, options, cause, tmp_path):
    first = {"x0": ZERO, "rng": 0, "n_tuples": 1000, "checkpoint": tmp_path / "state.npz"}
    minimize(PAIRWISE, (X, y), **first)
    with pytest.raises(ValueError, match=f"another fit.*{cause}"):
        minimize(PAIRWISE, sample, **first | options)


def test_models_come_back_whole(tmp_path):
    path, (rows, labels) = tmp_path / "model.npz", classes((200, 100))
    frame, names = pd.DataFrame(rows, columns=list("abcd")), np.array(["low", "high"])[labels]
    ranker = KPartiteRanker(labels=["low", "high"], random_state=0).partial_fit(frame, names)
    ranker.save(path)
    loaded = KPartiteRanker.load(path)
    assert (loaded.get_params(), loaded.score(frame, names)) == (
        ranker.get_params(),
        ranker.score(frame, names),
    )
    more = [model.partial_fit(frame * 2, names).coef_.tolist() for model in (loaded, ranker)]
    assert more[0] == more[1]
    metric = quick_metric().fit(frame, names)
    metric.save(path)
    assert MetricLearner.load(path).transform(frame).tolist() == metric.transform(frame).tolist()
    fit = minimize(PAIRWISE, (X, y), x0=ZERO, rng=0)
    fit.save(path)
    assert (repr(Fit.load(path)), Fit.load(path).risk) == (repr(fit), fit.risk)
    assert Fit.load(path).history.equals(fit.history)


def test_files_of_format_1_open(tmp_path):
    """They were fitted on a square's corners, repeated, whose label is the first feature."""
    corners = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    assert KPartiteRanker.load(FORMAT_1 / "ranker.npz").score(corners, corners[:, 0]) == 1
    mapped = MetricLearner.load(FORMAT_1 / "metric.npz").transform(corners)
    assert np.linalg.norm(mapped[1] - mapped[0]) < 1 < np.linalg.norm(mapped[2] - mapped[0])
    region = MinimumVolumeSet.load(FORMAT_1 / "region.npz")
    assert region.contains([*corners, [2, 2]]).tolist() == [True] * 4 + [False]
    # The two below are fits of PAIRWISE, and the checkpoint is from half-way.
    fit, state = Fit.load(FORMAT_1 / "fit.npz"), tmp_path / "state.npz"
    state.write_bytes((FORMAT_1 / "checkpoint.npz").read_bytes())
    resumed = minimize(PAIRWISE, (X, y), x0=ZERO, method="sgd", checkpoint=state)
    assert resumed.history.loc[:1000].equals(fit.history.loc[:1000])
    assert resumed.x == pytest.approx(fit.x, abs=0.02)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model.npz", KPartiteRanker().fit(*classes((20, 20)))
    model.save(path)

    def full(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert KPartiteRanker.load(path).coef_.tolist() == model.coef_.tolist()


def test_other_files_are_refused(tmp_path, monkeypatch):
    path, model = tmp_path / "model.npz", KPartiteRanker().fit(*classes((20, 20)))
    model.save(path)
    with pytest.raises(ValueError, match="holds a KPartiteRanker, not a MetricLearner"):
        MetricLearner.load(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        KPartiteRanker.load(path)
    np.savez(path, ustat_dask=np.array([{}]))
    with pytest.raises(ValueError, match="did not save it"):
        KPartiteRanker.load(path)
    with monkeypatch.context() as later:
        later.setattr(saving, "FORMAT_VERSION", 2)
        model.save(path)
    with pytest.raises(ValueError, match="format version 2; upgrade"):
        KPartiteRanker.load(path)


def test_every_kind_of_damage_gets_one_message(tmp_path):
    path = tmp_path / "model.npz"
    KPartiteRanker().fit(*classes((20, 20))).save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))

    def assert_damaged():
        with pytest.raises(ValueError, match="is damaged"):
            KPartiteRanker.load(path)

    entry = whole.index(b"PK\x01\x02")
    for offset, byte in (6, 99), (8, 1), (10, 77):  # the zip's version, encryption and compression
        path.write_bytes(whole[: entry + offset] + bytes([byte]) + whole[entry + offset + 1 :])
        assert_damaged()
    np.savez(path, **{key: value for key, value in arrays.items() if key != "array_0"})
    assert_damaged()
    empty = b'{"format": 1, "kind": "KPartiteRanker", "content": {"dict": []}}'
    for header in b"{}", b"[]", b'{"format": 1}', empty:
        np.savez(path, **arrays | {"ustat_dask": np.frombuffer(header, np.uint8)})
        assert_damaged()
