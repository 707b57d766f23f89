"""Several models, groups, grids, curves and files, against scikit-learn, SciPy and plain loops."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import kendalltau
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

import ustat_dask as ud
from ustat_dask.cli import main

RNG, ROWS = np.random.default_rng(0), 900
LOG = pd.DataFrame({"click": RNG.integers(2, size=ROWS), "user": RNG.integers(60, size=ROWS)})
LOG["country"] = np.array(["=1+1", "BR", "US"])[LOG.user % 3]
LOG["old"], LOG["new"], LOG["wide"] = RNG.normal(LOG.click, size=(3, ROWS))
LOG["weight"], LOG["model"] = RNG.uniform(size=ROWS), RNG.integers(2, size=ROWS)
LOG["grade"] = np.where(RNG.random(ROWS) < 0.3, 2, LOG.click)
TWO = "log.parquet --by click --score old --score new"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOG.to_parquet("log.parquet")

    def printed(line, status=0):
        assert main(["run", *line.split()]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return printed


def estimates(found):
    return [row["estimate"] for row in found["rows"]]


def aucs(log, key, **options):
    groups = [own for _, own in log.groupby(key)]
    return [roc_auc_score(g.click, g[name], **options) for g in groups for name in ("old", "new")]


def test_a_board_by_country(run):
    text = run(f"auc {TWO} --cluster user --groupby country --output board.csv")
    assert "log.parquet" in text
    assert "by click; score old, new; cluster user; groupby country" in text
    board = pd.read_csv("board.csv")
    assert list(board.country[::2]) == ["'=1+1", "BR", "US"]
    assert list(board.estimate) == pytest.approx(aucs(LOG, "country"))
    alone = LOG[LOG.country == "US"]
    error = ud.ustat("auc", *ud.split(alone.new, alone.click), cluster=alone.user).standard_error
    assert board.standard_error.iloc[-1] == pytest.approx(error)


def test_one_score_is_a_plain_score(run):
    found = run("auc log.parquet --by click --score old --max-fpr 0.2 --json")
    assert found["estimate"] == pytest.approx(roc_auc_score(LOG.click, LOG.old, max_fpr=0.2))
    assert found["columns"] == {"by": ["click"], "score": ["old"]}
    assert "rows" not in found


def test_a_plan_gives_no_wrong_count_of_tuples(run):
    found = run("auc log.parquet --by click --score old --plan --json")
    assert found["n_tuples"] == LOG.click.value_counts().prod()
    assert run(f"auc {TWO} --plan --json")["n_tuples"] == found["n_tuples"]
    assert "peak memory" in run(f"auc {TWO} --groupby country --plan")


def test_a_key_named_like_a_dimension(run):
    found = run(f"auc {TWO} --groupby model --pairwise --along model --json")
    assert estimates(found) == pytest.approx(aucs(LOG, "model"))
    assert [(row["first"], row["second"]) for row in found["pairwise"]] == [(0, 1)] * 2


def test_crossed_clusters_and_times(run):
    log = pd.read_parquet("log.parquet")
    log.assign(item=log.index % 17).to_parquet("items.parquet")
    flags = {
        "--crossed user,item": {"cluster": ud.crossed("user", "item")},
        "--serial item": {"serial": "item"},
    }
    for flag, option in flags.items():
        found = run(f"auc items.parquet --by click --score old {flag} --json")
        expected = ud.auc("click", "old", data="items.parquet", **option)
        assert found["confidence_interval"] == pytest.approx(list(expected.confidence_interval()))
    found = run("trend items.parquet --value old --value item --no-serial --json")
    assert found["counts"]["pvalue"] == pytest.approx(
        ud.trend(log.old, log.index % 17, serial=False).pvalue
    )


def test_pairs_agree_with_a_baseline(run):
    line = f"auc {TWO} --score wide --cluster user --pairwise --adjust bonferroni --no-adjusted"
    found = run(f"{line} --json --output-pairs pairs.csv --output all.json")
    paired = run(
        "auc log.parquet --by click --value old --baseline new --cluster user --json --no-adjusted"
    )
    first = found["pairwise"][0]
    assert (first["first"], first["second"]) == ("old", "new")
    assert (first["estimate"], first["pvalue"]) == pytest.approx(
        (paired["estimate"], paired["pvalue"])
    )
    assert first["pvalue_adjusted"] == pytest.approx(min(3 * first["pvalue"], 1))
    assert pd.read_csv("pairs.csv").pvalue[0] == pytest.approx(first["pvalue"])
    assert json.loads(Path("all.json").read_text()).items() >= found.items()
    assert f"{found['test_equal'][0]['pvalue']:.4f}" in run(line).splitlines()[-1]


@pytest.mark.parametrize("along", ["", "--along country"])
def test_pairs_among_several_keys(run, along):
    line = f"auc {TWO} --groupby country --groupby model --baseline wide --pairwise {along}"
    found = run(f"{line} --json")
    assert len(found["test_equal"]) == (4 if along else 6)
    assert np.ravel(found["pvalue"]) == pytest.approx([row["pvalue"] for row in found["rows"]])
    assert "all are equal" in run(line)


@pytest.mark.parametrize("fixed", [False, True])
def test_gauc(run, fixed):
    found = run(f"auc {TWO} --within user --average rows --json" + " --fixed" * fixed)
    usable = LOG[LOG.groupby("user").click.transform("nunique") == 2]
    each = np.reshape(aucs(usable, "user"), (-1, 2))
    assert estimates(found) == pytest.approx(np.average(each, 0, usable.groupby("user").size()))
    options = {"within": "user", "average": "rows", "cluster": False if fixed else None}
    expected = ud.auc("click", ["old", "new"], data=LOG, **options)
    assert found["standard_error"] == pytest.approx(expected.standard_error.values)


@pytest.mark.parametrize(
    ("kind", "source", "labels"),
    [
        ([0, 1, 2], "t.parquet", "0,1"),
        ([0.3, 0.1, 0.2], "t.zarr", "0.3,0.1"),
        (["no", "maybe", "yes"], "t.csv", "no,maybe"),
        (["no", "maybe", "yes"], "t.zarr", "no,maybe"),
        (pd.Categorical(["no", "maybe", "yes"], ordered=True), "t.parquet", "no,maybe"),
        (pd.date_range("2020-01-01", periods=3), "t.parquet", "2020-01-01,2020-01-02"),
    ],
)
def test_other_labels_are_left_out(run, capsys, kind, source, labels):
    table = LOG.assign(grade=pd.Index(kind)[LOG.grade], old=LOG.old.where(LOG.grade < 2))
    if source == "t.zarr":
        table.to_csv("t.csv", index=False)
        assert main(["convert", "t.csv", source]) == 0
        capsys.readouterr()
    else:
        (table.to_csv if source == "t.csv" else table.to_parquet)(source, index=False)
    line, kept = f"{source} --by grade --labels {labels} --score old --json", LOG[LOG.grade < 2]
    found = run(f"auc {line} --score new --groupby country")
    assert estimates(found) == pytest.approx(aucs(kept, "country"))
    found = run(f"auc {line} --score new --cluster user")
    expected = ud.auc("click", ["old", "new"], data=kept, cluster="user")
    assert found["standard_error"] == pytest.approx(expected.standard_error.values)
    (top,) = run(f"auc {line} --influence 1")["influence"]
    influence = ud.auc(kept.click.values, kept.old.values, influence=True).influence
    assert influence[kept.index.get_loc(top["row"])] == pytest.approx(top["influence"])


@pytest.mark.parametrize(
    "flags",
    ["--serial", "--within user --average rows --fixed", "--max-fpr 0.3", "--weight weight"],
)
def test_leaving_out_is_like_never_having_had(run, flags):
    LOG[LOG.grade < 2].to_parquet("kept.parquet")
    line = f"--by grade --labels 1,0 --score old --score new {flags} --json"
    found, expected = run(f"auc log.parquet {line}"), run(f"auc kept.parquet {line}")
    assert found["estimate"] == pytest.approx(expected["estimate"])
    assert found["counts"] == expected["counts"]
    if flags != "--serial":  # the rows that are left out still take up time
        assert found["standard_error"] == pytest.approx(expected["standard_error"])


def test_a_gap_beside_other_labels_is_not_dropped_unseen(run):
    row = LOG.index[LOG.grade < 2][-1]
    LOG.assign(new=LOG.new.drop(row)).to_parquet("t.parquet")
    error = run("auc t.parquet --by grade --labels 0,1 --score old --score new", 1)
    assert f"--score ('new') has a NaN or missing value in row {row}" in error


def test_scores_of_the_other_statistics(run):
    found = run("kendall_tau log.parquet --value wide --score old --score new --json")
    assert estimates(found) == pytest.approx(
        [kendalltau(LOG.wide, LOG[s])[0] for s in ("old", "new")]
    )
    more = "--score old --score new --weight weight --baseline wide --json"
    found = run(f"concordance log.parquet --value user --value click {more}")
    time, weight = LOG.user.values, LOG.weight.values
    earlier = (time[:, None] < time) | ((time[:, None] == time) & (LOG.click.values == 0))
    pairs = earlier * np.outer(weight * LOG.click.values, weight)
    old, new, wide = (
        np.average(risk[:, None] > risk, weights=pairs)
        for risk in LOG[["old", "new", "wide"]].values.T
    )
    assert estimates(found) == pytest.approx([old - wide, new - wide])
    assert "n_2" in run("vus log.parquet --by grade --score old --score new --json")["rows"][0]


@pytest.mark.parametrize(
    ("line", "of_group"),
    [
        ("variance log.parquet --value old", lambda own: own.old.var()),
        ("auc log.parquet log.parquet --score old", lambda own: 0.5),
        (
            "auc log.parquet --value old --by grade --labels 0,1 --seed 1",
            lambda own: roc_auc_score(own.click[own.grade < 2], own.old[own.grade < 2]),
        ),
    ],
)
def test_kernels_by_group(run, line, of_group):
    expected = [of_group(own) for _, own in LOG.groupby("country")]
    assert estimates(run(f"{line} --groupby country --json")) == pytest.approx(expected)


def test_curves(run):
    kept, line = LOG[LOG.grade < 2], "roc_curve log.parquet --by grade --labels 0,1 --score old"
    fpr, tpr, _ = roc_curve(kept.click, kept.old)
    found = run(f"{line} --fpr 0.1,0.5 --json")["rows"]
    assert [row["tpr"] for row in found] == pytest.approx([tpr[fpr <= r][-1] for r in (0.1, 0.5)])
    assert "--output has them all" in run(f"{line} --output curve.zarr")
    assert xr.open_zarr("curve.zarr").attrs["sources"] == ["log.parquet"]
    run(f"roc_curve {TWO} --groupby country --groupby model --fpr 0.1,0.5 --output curve.csv")
    curve = pd.read_csv("curve.csv").set_index(["country", "model_", "model", "fpr"])
    one = LOG[(LOG.country == "BR") & (LOG.model == 1)]
    fpr, tpr, _ = roc_curve(one.click, one.new)
    assert curve.tpr["BR", 1, "new", 0.5] == pytest.approx(tpr[fpr <= 0.5][-1])
    assert "tpr" in run(f"roc_curve {TWO} --within country --average groups --fixed --fpr 0.1")


@pytest.mark.parametrize(("source", "output"), [("g.zarr", "out.nc"), ("g.nc", "out.zarr")])
def test_grids(run, source, output):
    pytest.importorskip("h5netcdf")
    dims, shape = ("time", "lat", "day"), (60, 2, 3)
    coords = {"time": pd.date_range("2000", periods=60), "lat": [-5.0, 5.0]}
    coords["day"] = pd.date_range("2020", periods=3)
    values = {"sst": (dims, RNG.normal(size=shape)), "kind": (dims, RNG.integers(3, size=shape))}
    grid = xr.Dataset(values, coords)
    grid.to_netcdf(source) if source == "g.nc" else grid.to_zarr(source, consolidated=False)
    cell = grid.isel(lat=1, day=2)
    two = cell.where(cell.kind < 2, drop=True)
    for line, expected in {
        "kendall_tau {} --value time --value sst": kendalltau(range(60), cell.sst)[0],
        "variance {} --value sst": cell.sst.var(ddof=1),
        "auc {} --value sst --by kind --labels 0,1": roc_auc_score(two.kind, two.sst),
    }.items():
        run(f"{line.format(source)} --dim time --preserve lat,day --output {output}")
        with xr.open_dataset(output) as found:
            assert found.estimate.sel(lat=5, day="2020-01-03") == pytest.approx(float(expected))
            assert source in str(found.attrs["sources"])


@pytest.mark.parametrize("output", ["one.parquet", "one.zarr", "one.tsv"])
def test_one_estimate_in_a_file(run, output):
    run(f"variance log.parquet --value old --output {output}")
    written = xr.open_zarr(output) if output.endswith("zarr") else ud.open(output)
    assert written.estimate.values.item() == pytest.approx(LOG.old.var())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("auc log.parquet --by click --value old --value new", "give each as --score"),
        ("auc log.parquet --by click --value old --score new", "give each as --score"),
        (f"auc {TWO} --score OLD", "--score names 'old' twice"),
        (f"auc {TWO} --tuples 100", "takes every pair, so --tuples cannot apply"),
        (f"auc {TWO} --influence 3", "give one --score"),
        (f"auc {TWO} --within user", "--within needs --average"),
        (f"auc {TWO} --crossed user", "two variables"),
        (f"auc {TWO} --crossed user,click --cluster user", "not both"),
        (f"auc {TWO} --no-serial", "applies to 'trend'"),
        (f"auc {TWO} --within user --average rows --fixed --cluster user", "not both"),
        (f"auc {TWO} --average rows", "groups of --within"),
        (f"auc {TWO} --fixed", "--fixed needs --within"),
        (f"auc {TWO} --adjust fdr", "--adjust needs --pairwise"),
        (f"auc {TWO} --pairwise --along user", "must name a key of --groupby"),
        (f"auc {TWO} --fpr 0.1", "does not apply to auc; it applies to 'roc_curve'"),
        (f"auc {TWO} --output ./log.parquet", "would change the source"),
        (f"auc {TWO} --output board.xlsx", "must end in"),
        (f"auc {TWO} --output a.csv --pairwise --output-pairs a.csv", "a path each"),
        (f"auc {TWO} --output a.csv --plan", "not both"),
        (f"vus {TWO} --max-fpr 0.1", "--max-fpr does not apply to vus"),
        (f"roc_curve {TWO} --pairwise", "does not apply"),
        (f"roc_curve {TWO} --fpr 0.1,2", "--fpr must hold"),
        ("auc log.parquet --by grade --score old", "auc takes 2 classes, but --by 'grade'"),
        ("auc log.parquet --by click --score old --pairwise", "compares several --score"),
        ("auc log.parquet log.parquet --score old --score new", "needs one source"),
        ("gini log.parquet --score old", "--score does not apply to gini"),
        ("gini t.zarr --output t.zarr/in.csv", "would change the source"),
        ("kendall_tau log.parquet --value old --value new --score wide", "--score stands for y"),
    ],
)
def test_refusals(run, line, message):
    error = run(line, 1)
    assert message in error
    assert error.count("\n") == 1


def test_average_precision(run):
    found = run(f"average_precision {TWO} --groupby country --weight weight --cluster user --json")
    expected = [
        average_precision_score(own.click, own[name], sample_weight=own.weight)
        for _, own in LOG.groupby("country")
        for name in ("old", "new")
    ]
    assert estimates(found) == pytest.approx(expected)
    found = run("average_precision log.parquet --by grade --labels 2,0 --value old --json")
    kept = LOG[LOG.grade != 1]
    assert found["estimate"] == pytest.approx(average_precision_score(kept.grade == 0, kept.old))
    assert "needs one source, and --by" in run("average_precision log.parquet --value old", 1)
    assert "takes every pair" in run(f"average_precision {TWO} --tuples 9", 1)
