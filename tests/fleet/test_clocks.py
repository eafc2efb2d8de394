import subprocess
import sys
import time

import pytest

from tests.fleet.payouts import assert_ended_well, create_some
from tests.fleet.programs import set_clocks
from tests.world import cli

pytestmark = pytest.mark.fleet


@pytest.mark.parametrize("engine", ["postgres", "temporal"])
@pytest.mark.parametrize("hours", [-7, 7])
async def test_a_worker_whose_clock_is_hours_off_pays_as_any_other(
    world, temporal, monkeypatch, hours, engine
):
    ids = await create_some(world)
    with monkeypatch.context() as patch:
        set_clocks(patch, f"{hours:+}h")
        its_time = subprocess.check_output([sys.executable, "-c", "import time; print(time.time())"])  # noqa: ASYNC221
        assert round((float(its_time) - time.time()) / 3600) == hours
        ran = await cli("worker", "--until-idle", "--engine", engine, temporal__address=temporal.address)
    assert ran.status == 0, ran.err
    await assert_ended_well(world, ids)
    assert (await world.app.engine.view(ids[0])).state_of("partner.payout")["quote"]["id"]
