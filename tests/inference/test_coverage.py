"""The default interval holds the population value about as often as it says."""

import pytest
from coverage_table import DEPENDENCE, HARD, STATISTICS, coverage, hard_case, is_refused, line
from helpers import ROOT, long_except

PUBLISHED = (ROOT / "docs/benchmarks.md").read_text().splitlines()


def published(name):
    (row,) = (own for own in PUBLISHED if own.startswith(line(name, [""])[:-2]))
    return [float(own) for own in row.split("|")[2:-1] if own.strip()]


@pytest.mark.parametrize("name", long_except(HARD, "auc 0.95, 15 + 40 rows"))
def test_the_hard_cases(name):
    default, _, width = found = hard_case(name)
    assert 92 <= default <= (97.5 if "items" in name else 98.5)
    assert name.startswith(("distance", "gini")) or width <= (1.02 if "300 + 300" in name else 1.6)
    assert found == pytest.approx(published(name), abs=0.3)


@pytest.mark.long
@pytest.mark.parametrize("name", STATISTICS)
def test_every_statistic_under_every_kind_of_error(name):
    found = [coverage(name, own) for own in DEPENDENCE if not is_refused(name, own)]
    assert min(found) >= 91.5  # 92, less one sampling error
    assert max(found[1::2]) <= 97.5
    assert found == pytest.approx(published(name), abs=0.3)
