"""The command gives what the functions give, for rankings, survival, trials and raters."""

import json

import numpy as np
import pandas as pd
import pytest

import ustat_dask as ud
from ustat_dask.cli import main

RNG = np.random.default_rng(0)
T = pd.DataFrame({name: RNG.integers(1, 9, 120) for name in ("time", "a", "b")}).assign(
    y=RNG.integers(2, size=120), dead=RNG.integers(2, size=120), query=np.arange(120) // 6
)
T["word"] = T.a.map("grade {}".format)
SURVIVAL = {"risk": ["a", "b"], "event": "dead", "data": T}
LINES = {
    "ranking_metrics --by y --score a --score b --within query --metrics mrr,ndcg@3": lambda: (
        ud.ranking_metrics("y", ["a", "b"], within="query", metrics=["mrr", "ndcg@3"], data=T)
    ),
    "mean --score a --score b --cluster query": lambda: ud.mean(
        ["a", "b"], data=T, cluster="query"
    ),
    "mean --value a --baseline b": lambda: ud.mean(T.a - T.b),
    "concordance --value time --value dead --score a --score b "
    "--weighting uno --horizon 5": lambda: ud.concordance(
        "time", weighting="uno", horizon=5, **SURVIVAL
    ),
    "survival_auc --value time --value dead --score a --score b --horizon 3,5": lambda: (
        ud.survival_auc("time", horizons=[3, 5], **SURVIVAL)
    ),
    "wins --by y --outcome time,event=dead --outcome a,margin=1,better=lower "
    "--within b --fixed": lambda: ud.wins(
        T.y,
        [ud.outcome(T.time, event=T.dead), ud.outcome(-T.a, margin=1)],
        within=T.b,
        cluster=False,
    ),
    "correlation --value a --value b --method spearman": lambda: ud.correlation(
        T[["a", "b"]], method="spearman"
    ),
    "agreement --value word --by query": lambda: ud.agreement(T.a, T["query"]),
    "agreement --value a --by query --level ordinal": lambda: ud.agreement(
        T.a, T["query"], level="ordinal"
    ),
}


@pytest.fixture
def run(tmp_path, capsys):
    T.to_csv(path := tmp_path / "t.csv", index=False)

    def call(line):
        name, *flags = line.split()
        code = main(["run", name, str(path), *flags])
        return code, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize("line", LINES)
def test_a_statistic(run, line):
    assert "interval" in run(line)[1]
    found, expected = json.loads(run(f"{line} --json")[1]), LINES[line]()
    np.testing.assert_allclose(found["estimate"], expected.estimate)
    np.testing.assert_allclose(found["standard_error"], expected.standard_error)


@pytest.mark.parametrize(("name", "points"), [("tpr", [0.5, 0.9]), ("threshold", [-1, 4])])
def test_points_of_a_curve(run, name, points):
    line = f"roc_curve --by y --value a --{name} {points[0]},{points[1]}"
    assert "fpr" in run(line)[1]
    found = [row["fpr"] for row in json.loads(run(f"{line} --json")[1])["rows"]]
    np.testing.assert_allclose(found, ud.roc_curve(T.y, T.a, **{name: points}).fpr)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ranking_metrics --by y --value a", "needs --within"),
        ("survival_auc --value time --value a", "needs --horizon"),
        ("wins --by y", "an --outcome for each"),
        ("agreement --value a", "--by for its item"),
        ("auc --by y --value a --horizon 3", "applies to 'concordance', 'survival_auc'"),
        ("correlation", "word"),
    ],
)
def test_a_wrong_line(run, line, words):
    code, text = run(line)
    assert code == 1 and words in text
