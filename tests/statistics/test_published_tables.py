"""Values that pROC, R's survival and scikit-learn give for real tables."""

import dask.dataframe as dd
import pandas as pd
import pytest
from helpers import key_ranges_of, tasks_of
from sklearn.datasets import load_svmlight_files

import ustat_dask as ud

TEN_DIGITS = {"rel": 2e-10}


@pytest.fixture(params=["in memory", "chunked"])
def stored(request):
    if request.param == "in memory":
        yield lambda frame: frame
    else:
        with key_ranges_of(3), tasks_of(1000, 1000):
            yield lambda frame: dd.from_pandas(frame, npartitions=4)


def test_three_ovarian_markers(data, stored):
    table = pd.read_csv(data / "roc/ovarian.csv")
    result = ud.auc("benefit", ["albumin", "total_protein", "kg_score"], data=stored(table))
    assert result.estimate.values == pytest.approx(
        [0.7365591398, 0.6478494624, 0.7258064516], **TEN_DIGITS
    )
    covariances = result.covariance.values[[0, 0, 1], [1, 2, 2]]
    assert covariances == pytest.approx(
        [0.007744529276, 0.005037059811, 0.004819297291], **TEN_DIGITS
    )
    test = result.test_equal(method="normal")
    assert (test.statistic, test.pvalue) == pytest.approx((2.533977926, 0.2816784905), **TEN_DIGITS)


def test_compas_by_race(data, stored):
    table = stored(pd.read_csv(data / "roc/compas.csv"))
    frame = ud.auc("recidivism", "score", data=table, groupby="race").to_frame()
    found = frame.loc[["African-American", "Native American"], ["estimate", "standard_error"]]
    expected = [0.6918343813, 0.008561806147, 0.85625, 0.09445830314]
    assert found.values.ravel() == pytest.approx(expected, **TEN_DIGITS)
    assert frame.n["Native American"] == 18
    with pytest.warns(UserWarning, match="fewer than 10 groups of within.*cluster=False"):
        within = ud.auc("recidivism", "score", data=table, within="race", average="tuples")
    assert within.estimate == pytest.approx(0.6912291250, **TEN_DIGITS)


def test_mq2008_within_queries(data, stored):
    parts = load_svmlight_files(
        sorted((data / "mq2008").glob("S*.gz")), query_id=True, zero_based=False
    )
    table = pd.concat(
        (
            pd.DataFrame({"score": X[:, 38].toarray().ravel(), "relevant": y > 0, "query": qid})
            for X, y, qid in zip(parts[::3], parts[1::3], parts[2::3])
        ),
        ignore_index=True,
    )
    groups, rows, tuples = (
        ud.auc("relevant", "score", data=stored(table), within="query", average=average)
        for average in ("groups", "rows", "tuples")
    )
    found = [groups.estimate, groups.standard_error, rows.estimate, tuples.estimate]
    assert found == pytest.approx(
        [0.7919933704, 0.008122476348, 0.7926126421, 0.8024956855], **TEN_DIGITS
    )
    assert (groups.counts["groups_used"], groups.counts["groups_left_out"]) == (564, 220)


def test_asah_to_a_false_positive_rate(data, stored):
    table = stored(pd.read_csv(data / "roc/aSAH.csv"))
    result = ud.auc("outcome", "s100b", data=table, pos_label="Poor", max_fpr=0.1)
    assert result.estimate == pytest.approx(0.6460918557, **TEN_DIGITS)
    assert 0.005 + (2 * result.estimate - 1) * 0.095 == pytest.approx(0.03275745257, **TEN_DIGITS)


def test_asah_average_precision(data, stored):
    table = stored(pd.read_csv(data / "roc/aSAH.csv"))
    result = ud.average_precision("outcome", ["s100b", "wfns"], data=table, pos_label="Poor")
    assert result.estimate.values == pytest.approx([0.6856209232, 0.6803366371], **TEN_DIGITS)
    errors = [result.standard_error[0].item(), result.pairwise().standard_error.item()]
    roots = [error * (112 / 113) ** 0.5 for error in errors]  # the variance divides by n - 1
    assert roots == pytest.approx([0.06376162667, 0.05432208006], rel=1e-8)


def test_veteran_risks(data, stored):
    options = {"event": "event", "data": stored(pd.read_csv(data / "survival/veteran.csv"))}
    result = ud.concordance("time", risk=["risk4", "risk5", "risk6"], **options)
    assert result.estimate.values == pytest.approx(
        [0.7119491140, 0.7384143571, 0.7359154930], **TEN_DIGITS
    )
    assert result.counts["events"] == 128
    strata = {"within": "celltype", "average": "tuples", "cluster": False}
    within = ud.concordance("time", risk="risk_strat", **options, **strata)
    assert (within.estimate, within.standard_error) == pytest.approx(
        (0.6986480593, 0.02688694854), **TEN_DIGITS
    )
