"""What `nan_policy="omit"` drops is counted, and its column named, in every view."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ustat_dask as ud


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=["x", "good", "patchy"])
    frame.loc[:199, "patchy"] = np.nan
    return frame.assign(ill=np.arange(400) % 2, site=np.arange(400) // 150)


def views(result):
    tables = result.to_frame().to_csv(), result.to_dataset().attrs, result.to_dict()
    return [repr(result), result._repr_html_(), *map(str, tables)]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("scores", ["patchy", ["good", "patchy"]])
def test_the_column_is_named(frame, scores, lazy):
    data = dd.from_pandas(frame, 3) if lazy else frame
    found = ud.kendall_tau("x", scores, data=data, nan_policy="omit")
    assert found.counts["dropped"] == 200
    assert all("200 rows with a gap in" in own and "patchy" in own for own in views(found))
    assert "patchy" in repr(found.apply(lambda *taus: taus[0]))


def test_a_clean_table_says_nothing(frame):
    found = ud.kendall_tau("x", "good", data=frame, nan_policy="omit")
    assert found.counts["dropped"] == 0
    assert not any("omitted" in own for own in views(found))


def test_by_group_and_with_missing_keys(frame):
    frame.loc[390:, "site"] = np.nan
    found = ud.auc("ill", "patchy", groupby=frame.site.clip(1), data=frame, nan_policy="omit")
    assert found.to_frame().dropped.to_dict() == {1: 200, 2: 0}
    assert "210 rows with a gap: 10 in groupby ('site'); 200 in y_score ('patchy')" in repr(found)
    found = ud.kendall_tau(
        "x", "patchy", within="ill", average="rows", cluster=False, data=frame, nan_policy="omit"
    )
    assert found.counts["dropped"] == 200


def test_by_cell(frame):
    cells = xr.DataArray(frame[["good", "patchy"]].to_numpy(), dims=["t", "cell"]).chunk(cell=1)
    found = ud.ustat("gini", cells, dim="t", preserve_dims="cell", nan_policy="omit")
    assert found.counts["dropped"].values.tolist() == [0, 200]


def test_the_parts_of_a_table_count_each_row_once(frame):
    frame.loc[390:, "ill"] = np.nan
    parts = ud.split(frame.patchy, frame.ill)
    assert ud.ustat("auc", *parts, nan_policy="omit").counts["dropped"] == 210


def test_answers_that_are_no_result(frame):
    options = {"data": frame, "nan_policy": "omit"}
    assert "patchy" in ud.roc_curve("ill", "patchy", **options).attrs["omitted"]
    assert "patchy" in str(ud.two_sample_test("x", "patchy", rng=0, **options))
    assert "patchy" in str(ud.independence_test("x", "patchy", rng=0, **options))
