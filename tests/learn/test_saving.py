"""Models and checkpoints on disk."""

import os
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import chunked, exit_code, small_memory
from sklearn.base import clone
from test_estimators import classes, quick_metric
from test_minimize import PAIRWISE, ZERO, X, slope, squared, y

import ustat_dask as ud
from ustat_dask.inference import saving
from ustat_dask.learn import (
    Fit,
    KPartiteRanker,
    MetricLearner,
    Risk,
    checkpoints,
    minimize,
    risks,
)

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


def fit_of(kind, path, X, y, weights, query):
    options = {"checkpoint": path, "random_state": 0}
    if kind == "ranker":
        return KPartiteRanker(**options).fit(X, y, weights, within=query).coef_
    if kind == "metric":
        return MetricLearner(loss="triplets", steps=5, **options).fit(X, y).metric_
    options = {"checkpoint": path, "rng": 0, "n_tuples": 500, "within": query}
    return minimize(risks.Ranking(), *ud.split(X, y), x0=np.zeros(4), penalty=0.1, **options).x


@pytest.mark.parametrize("kind", ["ranker", "metric", "minimize"])
@pytest.mark.filterwarnings("ignore:the error comes from the spread of fewer")
def test_any_changed_row_is_refused_and_other_chunks_are_not(kind, tmp_path):
    path, (rows, labels) = tmp_path / "state.npz", classes((300, 200))
    table = [rows, labels, np.ones(500), np.array(["a", "bb"])[np.arange(500) % 2]]
    whole = fit_of(kind, path, *table)
    np.testing.assert_allclose(fit_of(kind, path, *chunked(tuple(table), 170)), whole)

    def changed(field, at, value):
        other = [own.copy() for own in table]
        other[field][at] = value
        return other

    others = [changed(0, (77, 3), np.nextafter(rows[77, 3], 9)), changed(0, 77, rows[77, ::-1])]
    others += [changed(0, [70, 72], rows[[72, 70]]), changed(1, [77, 333], [1, 0])]
    others += [changed(2, 77, 1 + 1e-9)] * (kind == "ranker")
    others += [changed(3, [76, 77], ["bb", "a"])] * (kind != "metric")
    for other in [*others, chunked(tuple(others[0]), 170)]:
        with pytest.raises(ValueError, match="another fit"):
            fit_of(kind, path, *other)


def test_other_blocks_give_the_fit_of_those_blocks(tmp_path):
    options = {"x0": ZERO, "rng": 0, "n_tuples": 4000}
    fit = partial(minimize, PAIRWISE, checkpoint=tmp_path / "state.npz", **options)
    fit(STRETCHED)
    with small_memory(2**12):
        sample = chunked(STRETCHED, 70)
        np.testing.assert_allclose(fit(sample).x, minimize(PAIRWISE, sample, **options).x)


def test_a_checksum_is_of_the_values_and_stays_as_it_is(client, tmp_path):
    path, values = tmp_path / "state.npz", np.arange(100) % 7
    risk = Risk(lambda x, a: (x - a) ** 2, lambda x, a: 2 * (x - a)[:, None], degrees=1)
    for given in values, values.astype(np.float32), chunked(values.astype(np.uint8), 30):
        minimize(risk, given, x0=[0.0], n_tuples=100, rng=0, checkpoint=path)
        assert saving.read(path, "checkpoint", [])["digest"] == "8dbefb078ba97138"


def test_models_come_back_whole(tmp_path):
    path, (rows, labels) = tmp_path / "model.npz", classes((200, 100))
    frame, names = pd.DataFrame(rows, columns=list("abcd")), np.array(["low", "high"])[labels]
    ranker = KPartiteRanker(labels=["low", "high"], random_state=0).partial_fit(frame, names)
    ranker.save(path, resumable=True)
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


@pytest.mark.parametrize("model", [KPartiteRanker(random_state=0), quick_metric()], ids=str)
def test_a_saved_model_holds_no_row_unless_asked(model, tmp_path):
    path, (rows, labels) = tmp_path / "model.npz", classes((200, 100), seed=2)

    def rows_in_file():
        return sum(value.tobytes() in path.read_bytes() for value in rows[:, 0])

    model = clone(model).partial_fit(rows, labels)
    model.save(path)
    assert rows_in_file() == 0
    more = classes((100, 50), seed=1)
    resumed, new = type(model).load(path).partial_fit(*more), clone(model).partial_fit(*more)
    name = "coef_" if hasattr(model, "coef_") else "metric_"
    expected = (2 * getattr(model, name) + getattr(new, name)) / 3
    np.testing.assert_allclose(getattr(resumed, name), expected, atol=1e-12)
    model.save(path, resumable=True)
    assert rows_in_file() == 300
    type(model).load(path).save(path)
    assert rows_in_file() == 0
    model.set_params(checkpoint=tmp_path / "state.npz").fit(rows, labels)
    path = tmp_path / "state.npz"
    assert rows_in_file() == 0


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
