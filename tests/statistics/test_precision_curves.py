"""Curves of precision, against scikit-learn and their coverage over fresh data sets."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import precision_recall_curve

import ustat_dask as ud


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_corners_are_those_of_scikit_learn(decimals, grouped, weighted):
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.3
    score, w = rng.normal(y).round(decimals), rng.lognormal(size=300) if weighted else None
    precision, recall, threshold = (
        own[: len(np.unique(score))][::-1]
        for own in precision_recall_curve(y, score, sample_weight=w)
    )
    first = np.flatnonzero(np.diff(recall, prepend=0) > 0)
    options = {"groupby": np.zeros(300, int)} if grouped else {}
    curve = ud.pr_curve(y, score, recall[first], sample_weight=w, **options).squeeze()
    np.testing.assert_allclose(curve.precision, precision[first])
    np.testing.assert_allclose(curve.threshold, threshold[first])
    np.testing.assert_allclose(curve.threshold_recall, recall[first])


@pytest.mark.parametrize("options", [{}, {"groupby": np.zeros(1000)}, {"cluster": np.arange(1000)}])
def test_a_constant_score_has_the_prevalence_and_its_binomial_error(options):
    curve = ud.pr_curve(np.arange(1000) < 200, np.zeros(1000), 1.0, **options)
    assert curve.precision.item() == pytest.approx(0.2)
    assert curve.standard_error.item() == pytest.approx((0.2 * 0.8 / 1000) ** 0.5, rel=0.01)


def test_the_band_covers():
    rng, recall, sets, rows = np.random.default_rng(0), np.array([0.05, 0.3, 0.6, 0.9]), 600, 2000
    y = rng.random(sets * rows) < 0.1
    curve = ud.pr_curve(y, rng.normal(1.5 * y), recall, groupby=np.arange(sets).repeat(rows))
    truth = 0.1 * recall / (0.1 * recall + 0.9 * stats.norm.sf(stats.norm.isf(recall, 1.5)))
    covered = ((curve.low <= truth) & (truth <= curve.high)).mean("group")
    assert (covered > 0.92).all() and (covered[1:] < 0.98).all()


def test_what_is_refused():
    with pytest.raises(ValueError, match="above 0"):
        ud.pr_curve([0, 1], [1, 2], recall=0)
    with pytest.raises(ValueError, match="binned"):
        ud.pr_curve([0, 1], [1, 2], design="binned")
    with pytest.raises(TypeError, match="no option 'fpr'"):
        ud.pr_curve([0, 1], [1, 2], fpr=0.1)
