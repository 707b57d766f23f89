"""What released commits wrote opens whole."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ustat_dask as ud

RELEASED = Path(__file__).with_name("released")
each_commit = pytest.mark.parametrize("commit", ["06903e5", "01d4121"])


@each_commit
def test_a_converted_table(commit):
    table = ud.open(RELEASED / commit / "table.zip")
    expected = {
        "day": np.array(["2024-01-02", "2024-01-03", "NaT", "2024-01-05"], "M8[D]"),
        "ill": [True, False, True, False],
        "km/h": [1.5, np.nan, 4, 8],
        "n": [1, 2, 3, 4],
    }
    assert set(table.data_vars) == {*expected, "town"}
    for name, values in expected.items():
        np.testing.assert_array_equal(table[name], values)
    assert pd.Series(table.town.values).fillna("gap").tolist() == ["é", "b", "gap", "b"]


@each_commit
def test_a_result_that_a_user_pickled(commit):
    result = pickle.loads((RELEASED / commit / "result.pickle").read_bytes())
    fresh = ud.ustat("gini", [1, 2, 4, 7])
    assert result.confidence_interval(method="normal") == pytest.approx(
        fresh.confidence_interval(method="normal")
    )
    assert result.to_frame().estimate.item() == pytest.approx(10 / 3)
    assert result.to_dataset().n == 4 and "95% interval" in repr(result)
