"""The short runs. `make soak` is the long one."""

from collections import Counter

import pytest

from tests.simulation.checker import Violation
from tests.simulation.plan import plan_for
from tests.simulation.report import Report, figures
from tests.simulation.simulation import simulate

# Timing decides what else each of these coincides with, as in "late envelope after a restore".
FAULTS = (
    *("lost request", "lost reply", "504", "429", "TRY_AGAIN_LATER", "false tx_bad_seq", "stale read"),
    *("late envelope", "late far funding", "fee surge", "anchor outage", "rate move"),
    *("worker crash", "worker stall", "pause", "restore"),
)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.filterwarnings("ignore:The garbage collector is trying to clean up")  # After a crash.
async def test_a_seeded_run_keeps_the_promise(tmp_path, database_url):
    report = await simulate(plan_for(seed=1, payouts=400), tmp_path, database_url)
    assert not report.violations, report.failure()
    for fault in FAULTS:
        assert any(each.startswith(fault) for each in report.faults), figures([report], report.seconds)
    for path in ("failover", "lapsed quote", "return", "delivery at an accepted price", "fields supplied"):
        assert report.paths[path], figures([report], report.seconds)


def test_the_seed_decides_the_plan():
    assert plan_for(7, 400) == plan_for(7, 400)
    assert plan_for(7, 400).requests != plan_for(8, 400).requests
    assert plan_for(7, 400).schedule != plan_for(8, 400).schedule


def test_a_failure_says_how_to_run_it_again():
    plan = plan_for(7, 400)
    text = Report(plan, Counter(), Counter(), [Violation("paid_twice", "request-1")], seconds=1).failure()
    assert "paid_twice: request-1" in text
    assert "make soak SOAK='--seed 7 --payouts 400 " in text
    assert all(str(event) in text for event in plan.schedule)
