"""A seeded part of the calibration suite: the smallest size of each case at which a rule can hold."""

import numpy as np
import pytest
from experiments import SECTIONS, means
from experiments.common import Case, Trial

pytestmark = pytest.mark.usefixtures("optimised")
QUICK = ("Log-normal", "Paired rare successes", "Seeds evaluated with one key")
# These take longest, and another case covers the same code.
SWEPT = (
    "Equal agents",
    "of equal agents",
    "100 agents",
    "gaps of",
    "Alpha-Rank",
    "lotteries",
    "0.2%",
    "Median",
    "Optimality",
    "skewed",
    "quarter",
    "anchor",
    "ancestors",
    "Least squares",
    "two conventions",
    "IQMs of five games",
)


def marks_of(name):
    return () if name in QUICK else pytest.mark.sweep if any(word in name for word in SWEPT) else pytest.mark.slow


CASES = [
    pytest.param(case, id=f"{section}: {case.name}", marks=marks_of(case.name))
    for section, cases in SECTIONS.items()
    for case in cases
]


@pytest.mark.parametrize("case", CASES)
def test_an_interval_covers_and_says_something(case):
    size = next((size for size in case.sizes if size not in case.too_few), case.sizes[-1])
    # The ideal width comes from the same experiments, and with the rarest crashes a quarter of them cannot tell it.
    count = case.count if "0.2%" in case.name else case.count // 4
    assert case.shortfalls(size, count, case.run(size, count)) == []


@pytest.mark.parametrize(("reach", "shortfall"), [(1, "covers"), (np.inf, "as wide"), (np.nan, "withholds")])
def test_a_useless_interval_falls_short(reach, shortfall):
    def simulate(random, size, count):
        estimates = random.normal(size=count)
        return Trial((estimates - reach, estimates + reach, estimates), 0)

    case = Case("useless", (1,), simulate, 100)
    assert shortfall in case.shortfalls(1, 100, case.run(1, 100))[0]


@pytest.mark.parametrize(("size", "most"), [(30, 1.25), (1000, 1.1)])
def test_normal_samples_pay_little_width(size, most):
    assert 1 <= means.CASES[0].run(size, 1000).width_over_peers <= most
