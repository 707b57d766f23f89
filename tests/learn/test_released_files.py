"""Models and checkpoints that released commits wrote, by `released/write.py`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from released.write import ERM, FRAME, NAMES, QUERY, SGD, WEIGHTS, fitted, metric, ranker

from ustat_dask.learn import Fit, KPartiteRanker, MetricLearner, MinimumVolumeSet, sgd


@pytest.fixture(params=["06903e5", "01d4121"])
def expected(request, tmp_path, monkeypatch):
    """What that commit computed. Its files are in the current folder."""
    shutil.copytree(Path(__file__).parent / "released" / request.param, tmp_path / "files")
    monkeypatch.chdir(tmp_path / "files")
    with np.load("expected.npz") as arrays:
        return dict(arrays)


def test_models_open_whole(expected):
    ranked, mapped = KPartiteRanker.load("ranker.npz"), MetricLearner.load("metric.npz")
    assert_allclose(ranked.decision_function(FRAME), expected["ranker"], atol=1e-12)
    assert_allclose(mapped.transform(FRAME), expected["metric"], atol=1e-12)
    assert (ranked.classes_.tolist(), mapped.loss) == (["low", "high"], "pairs")
    assert (MinimumVolumeSet.load("region.npz").contains(FRAME) == expected["region"]).all()
    fit = Fit.load("fit.npz")
    assert_allclose(
        [*fit.x, fit.risk.estimate, *fit.risk.confidence_interval(method="normal")], expected["fit"]
    )
    assert "erm" in repr(fit)


def test_partial_fit_goes_on_with_the_saved_rows(expected):
    ranked, mapped = (
        KPartiteRanker.load("ranker_partial.npz"),
        MetricLearner.load("metric_partial.npz"),
    )
    assert_allclose(mapped.partial_fit(FRAME[30:], NAMES[30:]).metric_, expected["metric_partial"])
    whole = ranker().partial_fit(FRAME[:30], NAMES[:30]).partial_fit(FRAME[30:], NAMES[30:])
    assert_allclose(ranked.partial_fit(FRAME[30:], NAMES[30:]).coef_, whole.coef_)
    assert_allclose(ranked.coef_, expected["ranker_partial"], atol=0.05)  # 06903e5 drew tuples


def test_checkpoints_resume(expected, monkeypatch):
    steps, step = [], sgd.Descent.step
    monkeypatch.setattr(sgd.Descent, "step", lambda *given: steps.append(1) or step(*given))
    assert_allclose(fitted(checkpoint="sgd_state.npz", **SGD).x, expected["sgd"])
    mapped = metric(loss="pairs", checkpoint="metric_state.npz").fit(FRAME, NAMES)
    assert_allclose(mapped.transform(FRAME), expected["metric"], atol=1e-9)
    assert len(steps) == 1000  # the second half of the first, and none of the finished one
    ranked = ranker(checkpoint="ranker_state.npz").fit(FRAME, NAMES)
    assert_allclose(ranked.decision_function(FRAME), expected["ranker"], atol=1e-9)
    if "within" in expected:
        ranked = ranker(checkpoint="within_state.npz").fit(FRAME, NAMES, WEIGHTS, within=QUERY)
        assert_allclose(ranked.coef_, expected["within"])
    assert_allclose(fitted(checkpoint="erm_state.npz", **ERM).x, expected["fit"][:2])


def test_a_resumed_checkpoint_knows_all_rows_from_then_on(expected):
    ranker(checkpoint="ranker_state.npz").fit(FRAME, NAMES)
    changed = FRAME.copy()
    changed.iloc[20, 1] += 1
    with pytest.raises(ValueError, match="another fit.*the rows"):
        ranker(checkpoint="ranker_state.npz").fit(changed, NAMES)
