"""The same workload and checker, with real processes and real signals."""

import signal
from dataclasses import replace

import pytest

from corridor.database.private import private_server
from tests.simulation.plan import plan_for
from tests.simulation.processes import WorkerProcess, restart_postgres
from tests.simulation.simulation import simulate
from tests.simulation.wires import problem
from tests.waiting import until

_SENDING = """
    select id, token from sagas join channels on starts_with(movement, id::text)
    where leased and wake_at > now()
"""


async def _sending(app):
    async with app.database.connect() as connection:
        return (await connection.exec_driver_sql(_SENDING)).all()


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_kills_stops_and_database_restarts_under_load(tmp_path):
    payouts = 300
    plan = replace(plan_for(seed=2, payouts=payouts), schedule=[], window=150, lease_seconds=2)
    portions = (plan.requests[start::6] for start in range(6))
    postgres = tmp_path / "postgres"

    async def swallow_envelopes(call):  # So that whoever has a payout is still busy with it.
        return problem(504, "timeout") if call.method == "POST" else None

    async def script(run):
        async def load():
            """Make more requests, and return the leases on payments in flight, once there are several."""
            with horizon.ruled_by(swallow_envelopes):
                await run.send(next(portions))
                return dict(await until(lambda: run.desk.call(_sending), lambda found: len(found) >= 5))

        async def taken_over(leases, worker):
            def by_another(now):
                return any(leases.get(saga, token) != token for saga, token in now)

            await until(worker.has_started)
            await until(lambda: run.desk.call(_sending), by_another)

        horizon, workers = run.outside.wires["horizon"], run.workers
        run.begin(run.operators.keep_reviewing())
        workers[0] = WorkerProcess(run)
        await load()
        await run.wait_until(lambda under_way: under_way < payouts // 12)

        with horizon.ruled_by(swallow_envelopes):
            leases = await load()
            await workers[0].crash()
            workers[0] = WorkerProcess(run)
            await taken_over(leases, workers[0])
            await restart_postgres(postgres, url, "immediate")
        await run.wait_until(lambda under_way: under_way < payouts // 12)

        with horizon.ruled_by(swallow_envelopes):
            leases = await load()
            workers[0].send(signal.SIGSTOP)
            workers[1] = WorkerProcess(run)
            await taken_over(leases, workers[1])
        workers[0].send(signal.SIGCONT)

        await load()
        await restart_postgres(postgres, url, "fast")
        await run.wait_until(lambda under_way: under_way < payouts // 12)

        await load()
        assert workers[0].alive, "a worker must outlive restarts of its database"
        await workers[0].crash()
        await load()
        await restart_postgres(postgres, url, "immediate")
        await run.wait_until(lambda under_way: under_way == 0)

    with private_server(postgres) as url:
        report = await simulate(plan, tmp_path, url, script)
    assert not report.violations, report.failure()
