"""The checker bites: a schedule that Corridor survives is caught once one defence is taken out."""

import pytest

from tests.simulation.database import Database
from tests.simulation.mutations import MUTATIONS
from tests.simulation.simulation import simulate

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(600),
    pytest.mark.parametrize("mutation", MUTATIONS.values(), ids=MUTATIONS),
]


async def test_the_schedule_alone_does_no_harm(mutation, tmp_path, database_url):
    report = await simulate(mutation.plan, tmp_path, database_url, mutation.script)
    assert not report.violations, report.failure()


async def test_the_break_is_caught(mutation, tmp_path, database_url, monkeypatch):
    await mutation.remove(monkeypatch, Database(database_url, tmp_path))
    report = await simulate(mutation.plan, tmp_path, database_url, mutation.script)
    assert any(str(each).startswith(mutation.caught_as) for each in report.violations), report.failure()
    checks = {each.check for each in report.violations}
    assert not checks & {"mishap", "reconciliation_differs"}, report.failure()
