import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import ustat_dask as ud
from ustat_dask.cli import demo_log, main

RNG = np.random.default_rng(0)
TABLE = xr.Dataset(
    {
        "X": (("row", "feature"), RNG.normal(size=(90, 3))),
        "score": ("row", RNG.normal(size=90)),
        "gappy": ("row", np.where(np.arange(90) == 4, np.nan, RNG.normal(size=90))),
        "weight": ("row", RNG.uniform(size=90)),
        "event": ("row", RNG.random(90) < 0.7),
        "other": ("row", RNG.normal(size=90)),
        "sign": ("row", np.tile([-1, 1], 45)),
        "grade": ("row", np.tile(np.array(["low", "mid, or so", "high"], object), 30)),
    }
)


@pytest.fixture(autouse=True)
def stores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_zarr("t.zarr", consolidated=False, encoding={"X": {"chunks": (40, 2)}})
    zarr.create_array("a.zarr", data=TABLE.X.values)
    zarr.create_array("b.zarr", data=TABLE.X.values + 2)


@pytest.mark.parametrize(
    ("line", "kernel", "samples", "options"),
    [
        ("distance a.zarr --tuples 1e3", "distance", [TABLE.X.values], {"n_tuples": 1000}),
        (
            "distance t.zarr --value score --value other",
            "distance",
            [np.c_[TABLE.score, TABLE.other]],
            {},
        ),
        ("energy a.zarr b.zarr", "energy", [TABLE.X.values, TABLE.X.values + 2], {}),
        ("distance t.zarr --value X --dim row", "distance", [TABLE.X.values], {}),
        ("scatter t.zarr --value X --value grade", "scatter", [(TABLE.X, TABLE.grade)], {}),
        ("auc t.zarr --value score --by sign", "auc", ud.split(TABLE.score, TABLE.sign), {}),
        (
            "auc t.zarr --value score --by sign --labels -1,1",
            "auc",
            ud.split(TABLE.score, TABLE.sign),
            {},
        ),
        (
            "gini t.zarr --value gappy --nan-policy omit",
            "gini",
            [TABLE.gappy],
            {"nan_policy": "omit"},
        ),
        (
            "gini t.zarr --value score --design bernoulli --tolerance 0.1",
            "gini",
            [TABLE.score],
            {"design": "bernoulli", "tolerance": 0.1},
        ),
    ],
)
def test_run_agrees_with_python(capsys, line, kernel, samples, options):
    assert main(["run", *line.split(), "--seed", "3", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed.pop("sources") == [word for word in line.split() if word.endswith(".zarr")]
    expected = ud.ustat(kernel, *samples, rng=3, **options).to_dict()
    del printed["columns"]
    assert list(printed.pop("counts").values()) == list(expected.pop("counts").values())
    assert printed == expected


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("kendall_tau --value score --value other", lambda t: ud.kendall_tau(t.score, t.other)),
        (
            "concordance --value weight --value score",
            lambda t: ud.concordance(t.weight, risk=t.score),
        ),
        (
            "concordance --value weight --value score --value event --baseline other --dim row",
            lambda t: ud.concordance(t.weight, risk=t.score, event=t.event, baseline=t.other),
        ),
        (
            "auc --value score --by sign --weight weight",
            lambda t: ud.auc(t.sign, t.score, sample_weight=t.weight),
        ),
        (
            "auc --value score --by event --labels true,false --baseline other --weight weight",
            lambda t: ud.auc(~t.event, t.score, baseline=t.other, sample_weight=t.weight),
        ),
        (
            "vus --value score --by sign --baseline other",
            lambda t: ud.vus(t.sign, t.score, baseline=t.other),
        ),
        (
            "distance --value X --weight weight",
            lambda t: ud.ustat("distance", t.X, weights=t.weight),
        ),
    ],
)
def test_exact_statistics_and_weights(capsys, line, call):
    statistic, *flags = line.split()
    assert main(["run", statistic, "t.zarr", *flags, "--json"]) == 0
    printed, expected = json.loads(capsys.readouterr().out), call(TABLE)
    assert printed["estimate"] == pytest.approx(expected.estimate, rel=1e-12)
    assert printed["standard_error"] == pytest.approx(expected.standard_error, rel=1e-12)
    assert main(["run", statistic, "t.zarr", *flags, "--plan"]) == 0


def test_text_labels(capsys):
    main(
        [
            "run",
            "vus",
            "t.zarr",
            "--value",
            "score",
            "--by",
            "grade",
            "--labels",
            'low, "mid, or so",high',
            "--seed",
            "0",
        ]
    )
    parts = ud.split(TABLE.score, TABLE.grade, ["low", "mid, or so", "high"])
    assert capsys.readouterr().out.startswith(repr(ud.ustat("vus", *parts, rng=0)))


def test_plan(capsys):
    assert main(["run", "distance", "a.zarr", "--plan"]) == 0
    assert "bytes moved" in capsys.readouterr().out
    assert main(["run", "distance", "a.zarr", "--plan", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n_tuples"] == 4005


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gini nowhere.zarr", "no Zarr array or group at 'nowhere.zarr'"),
        ("gnii a.zarr", "unknown statistic"),
        ("gini t.zarr --value score --baseline other", "--baseline does not apply to gini"),
        ("kendall_tau t.zarr --value score", "a --value for each of these: x, y"),
        ("kendall_tau t.zarr --value score --value other --tuples 9", "takes every pair"),
        (
            "auc t.zarr --value score --by sign --labels 0,1 --baseline other",
            "no row has the label 0",
        ),
        ("gini t.zarr", "pick with --value"),
        ("gini t.zarr --value scroe", "no variable 'scroe', only 'X', 'event'"),
        ("gini a.zarr --value x", "single array"),
        (
            "gini t.zarr --value gappy",
            "'gappy') has a NaN or missing value in row 4; --nan-policy omit",
        ),
        ("distance t.zarr --value X", "with --dim"),
        ("vus t.zarr --value score --by grade", "give it with --labels"),
        ("auc t.zarr --value score --by sign --labels a,b", "does not fit 'sign'"),
        ("auc t.zarr --value score --labels 0,1", "--labels needs --by"),
        ("auc t.zarr t.zarr --value score --by sign", "splits one source"),
        ("distance a.zarr --tuples 0", "--tuples must be"),
    ],
)
def test_errors_take_one_line(capsys, line, message):
    assert main(["run", *line.split()]) == 1
    shown = capsys.readouterr()
    assert (shown.out, shown.err.count("\n")) == ("", 1)
    assert message in shown.err


def test_a_scheduler_that_does_not_answer(capsys, monkeypatch):
    monkeypatch.setattr("ustat_dask.cli.scheduler._CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert main(["run", "distance", "a.zarr", "--scheduler", address]) == 1
    assert "no Dask scheduler answers" in capsys.readouterr().err


def test_warnings_take_one_line(capsys):
    assert main(["run", "energy", "a.zarr", "a.zarr"]) == 0
    assert capsys.readouterr().err.startswith("ustat: warning: energy looks degenerate")


def test_demo(capsys):
    assert main(["demo"]) == 0
    lines = {line[:18].strip(): line[19:] for line in capsys.readouterr().out.splitlines()}
    low, high = map(float, lines["95% interval"].split(" to "))
    assert low < float(lines["true value"]) < high
    assert lines["time"].endswith(" s")
    log = pd.read_parquet(demo_log.NAME)
    pairs = ud.auc("click", ["old", "new", "wide"], data=log, cluster="user").pairwise()
    assert list(pairs.pvalue_adjusted < 0.05) == [True, False, True]
    demo_log.write_log(Path(demo_log.NAME))


def test_the_demo_keeps_a_file_of_its_name(capsys, monkeypatch):
    monkeypatch.setattr("ustat_dask.cli.demo._check_known_value", lambda: None)
    pd.DataFrame({"mine": [1]}).to_parquet(demo_log.NAME)
    assert main(["demo"]) == 0
    assert "holds something else" in capsys.readouterr().err
    assert list(pd.read_parquet(demo_log.NAME)) == ["mine"]


def test_a_baseline_gives_a_p_value(data, capsys):
    flags = "--value wfns --baseline s100b --by outcome --labels Good,Poor --no-adjusted"
    line = ["run", "auc", str(data / "roc/aSAH.csv"), *flags.split()]
    assert main([*line, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["pvalue"] == pytest.approx(0.0271757822291882)
    assert main(line) == 0
    assert capsys.readouterr().out.count("p-value            0.02718") == 1


@pytest.mark.parametrize("source", ["t.zarr", "t.csv"])
@pytest.mark.parametrize("baseline", [None, "other"])
def test_two_groups_out_of_many(capsys, source, baseline):
    frame = TABLE[["score", "other", "grade"]].to_dataframe()
    frame.to_csv("t.csv")
    flags = "--value score --by grade --labels low,high --json" + " --baseline other" * bool(
        baseline
    )
    assert main(["run", "auc", source, *flags.split()]) == 0
    shown, two = capsys.readouterr(), frame[frame.grade != "mid, or so"]
    assert "leaves out 30 rows, where 'grade' is 'mid, or so'" in shown.err
    expected = ud.auc(two.grade, two.score, pos_label="high", baseline=two.get(baseline))
    assert json.loads(shown.out)["estimate"] == pytest.approx(expected.estimate, rel=1e-12)


def test_a_misspelt_label_is_no_other_group(capsys, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,no\n2,yes\n3,Yes\n")
    assert main(["run", "auc", "t.csv", "--by", "y", "--labels", "no,yes"]) == 1
    assert "both 'yes' and 'Yes'" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    script = "import sys, ustat_dask.cli; print({'numpy', 'dask', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("flag", ["--by", "--baseline", "--labels", "--weight", "--seed"])
def test_a_flag_given_twice(capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "auc", "t.zarr", "--value", "score", flag, "1", flag, "2"])
    assert f"{flag} takes one value, but is given twice" in capsys.readouterr().err


@pytest.mark.parametrize("more", [[], ["--plan"], ["--baseline", "other"]])
def test_an_exact_result_is_the_same_each_time(capsys, more):
    for _ in range(2):
        assert (
            main(["run", "auc", "t.zarr", "--value", "Score", "--by", "sign", "--json", *more]) == 0
        )
    first, second = capsys.readouterr().out.splitlines()
    assert first == second


def test_a_baseline_under_a_sampled_design(capsys):
    flags = "--value score --by sign --baseline other --design without_replacement --tuples 2025"
    assert main(["run", "auc", "t.zarr", *flags.split(), "--json"]) == 0
    expected = ud.auc(TABLE.sign, TABLE.score, baseline=TABLE.other)
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(expected.estimate)


def test_a_message_keeps_a_users_words(capsys):
    assert main(["run", "gini", "t.zarr", "--value", "n_tuples"]) == 1
    assert "no variable 'n_tuples'" in capsys.readouterr().err


def test_a_tolerance_or_its_name_chooses_binned(capsys):
    x, noise = np.random.default_rng(0).normal(size=(2, 40_000))
    np.savetxt("large.csv", np.c_[x > 0, x + noise], "%g", ",", header="y,score", comments="")
    for words in ["--design", "binned"], ["--tolerance", "1e-4"]:
        for line in "auc large.csv --by y", "kendall_tau large.csv --value y":
            assert main(["run", *line.split(), "--value", "score", "--json", *words]) == 0
            assert json.loads(capsys.readouterr().out)["design"] == "binned"
