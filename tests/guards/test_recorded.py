"""A change of structure moves no estimate, no error and no count of tasks."""

import json

import numpy as np
import pytest
from calls import CALLS, OPTIONS, RECORD, numbers, table, tasks
from helpers import quiet

RECORDED = json.loads(RECORD.read_text())


@pytest.mark.parametrize("case", RECORDED["results"])
def test_results(case):
    (name, option), t = case.split(": "), table()
    with quiet():
        found = numbers(CALLS[name](t, **OPTIONS[option](t)))
    np.testing.assert_allclose(found, RECORDED["results"][case], rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("kernel", RECORDED["tasks"])
def test_tasks(kernel):
    assert tasks(kernel) <= RECORDED["tasks"][kernel]
