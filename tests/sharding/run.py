"""Carries a plan out: requests through `corridor serve`, and faults on real worker processes."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import asynccontextmanager

from tests.processes import cpu_seconds
from tests.sharding.company import new_company
from tests.sharding.evidence import Told, gather
from tests.sharding.plan import (
    EARNERS,
    EMPLOYERS,
    FROZEN,
    SHARDS,
    WORKERS,
    Deposit,
    Fault,
    Repeat,
    Settle,
    Transfer,
    shard_of,
)
from tests.simulation.routes import ROUTES, decimal
from tests.waiting import until

_SETTINGS = {
    "transfer_seconds": 1,  # So that partitions lead to tombstones.
    "routes__mxn__deadline_seconds": 3600,  # So that they fail no payout.
    "routes__ngn__deadline_seconds": 3600,
}
_ACTIVE = "select count(*) from sagas where wake_at is not null"
_CLIENTS = 8


class Worker:
    def __init__(self, company, wires):
        self._company, self._wires = company, wires
        self._turn = asyncio.Lock()  # One fault at a time.
        self.cpu_seconds = 0

    async def start(self):
        self._command = self._company.start_worker(self._wires, **_SETTINGS)
        await self._command.logged("worker started", SHARDS)

    async def stop(self):
        self.cpu_seconds += cpu_seconds(self._command.process.pid)
        await self._command.stop()

    async def strike(self, fault, tasks):
        """Returns once the fault has begun."""
        await self._turn.acquire()
        tasks.create_task(self._suffer(fault)).add_done_callback(lambda _: self._turn.release())

    async def _suffer(self, fault):
        process, wire = self._command.process, self._wires[fault.shard]
        assert process.poll() is None, f"a worker died by itself: see {self._command.log}"
        if fault.kind == "kill":
            self.cpu_seconds += cpu_seconds(process.pid)
            self._command.kill()
            await self.start()
        elif fault.kind == "freeze":
            process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(fault.seconds)
            process.send_signal(signal.SIGCONT)
        else:
            with wire.resetting() if fault.kind == "reset" else wire.silent():
                await asyncio.sleep(fault.seconds)


class Run:
    def __init__(self, company, api, workers, watching):
        self.company, self._api, self._workers, self._watching = company, api, workers, watching
        self.told, self.faults, self.repeats, self.settled_by_command = Told(), Counter(), 0, 0
        self._clients = asyncio.Semaphore(_CLIENTS)

    async def carry_out(self, plan):
        self.company.settings["lease_seconds"] = plan.lease_seconds
        began, servers_before = time.monotonic(), self._servers_cpu_seconds()
        await asyncio.gather(*(each.start() for each in self._workers))
        room = 0
        async with asyncio.TaskGroup() as tasks:
            for step in plan.steps:
                if isinstance(step, Fault):
                    await self._workers[step.worker].strike(step, tasks)
                    self.faults[step.kind] += 1
                elif isinstance(step, Deposit):
                    await self.company.run("customer", "fund", step.customer, decimal(step.amount))
                    self.told.deposits[step.customer] += step.amount
                elif isinstance(step, Settle):
                    tasks.create_task(self._settle())
                else:
                    room = room or await self._room(plan.most_under_way)
                    room -= 1
                    self.repeats += isinstance(step, Repeat)
                    await self._clients.acquire()
                    tasks.create_task(self._send(step.request if isinstance(step, Repeat) else step))
        await until(self._under_way, (0).__eq__)
        await self._settle()
        await until(self._under_way, (0).__eq__)
        await asyncio.gather(*(each.stop() for each in self._workers))
        await self.company.run("worker", "--until-idle")  # It books a settlement that has only just arrived.
        self.seconds = time.monotonic() - began
        self.cpu_seconds = {
            "workers": sum(each.cpu_seconds for each in self._workers),
            "PostgreSQL": self._servers_cpu_seconds() - servers_before,
        }

    async def evidence(self):
        return await gather(self.company, self._api.http, self.told)

    async def _send(self, request):
        body = {"amount": decimal(request.amount)}
        if isinstance(request, Transfer):
            path, body = "/v1/transfers", body | {"from": request.source, "to": request.destination}
        else:
            name = "Any Recipient" if request.kind == "ordinary" else "Test Refuse"
            recipient = {"name": name} | ROUTES[request.route].account(request.amount % 10**9)
            path = "/v1/payouts"
            body |= {"customer": request.source, "route": request.route, "recipient": recipient}

        # A frozen worker's locks can make a shard seem down for a moment.
        reply = await until(
            lambda: self._api.post(path, body, once=str(request.amount)), lambda reply: reply.status != 503
        )
        self._clients.release()
        if reply.json.get("code") == "insufficient_funds":
            self.told.declined.add(request)
        else:
            self.told.accepted.setdefault(request, set()).add((reply.ok["id"], reply.ok["reference"]))

    async def _settle(self):
        moves = (await self.company.run("shard", "settle"))["moves"]
        self.settled_by_command += len(moves)

    async def _room(self, most):
        return most - await until(self._under_way, lambda count: count <= most * 3 // 4)

    async def _under_way(self):
        await asyncio.sleep(0.05)  # Or watching would be much of the servers' work.
        return sum([(await (await each.execute(_ACTIVE)).fetchone())[0] for each in self._watching])

    def _servers_cpu_seconds(self):
        return sum(cpu_seconds(each.process.pid) for each in self.company.servers)


@asynccontextmanager
async def new_run(folder):
    async with new_company(folder, SHARDS, channels=16) as company:
        key = (await company.run("key", "create", "clients"))["key"]
        api, watching, workers = await company.serve(key, **_SETTINGS), [], []
        for name in EMPLOYERS + EARNERS + FROZEN:
            assert (await api.post("/v1/customers", {"name": name, "shard": shard_of(name)}, once=name)).ok
        await asyncio.gather(*(company.run("customer", "freeze", each, "--reason=a test") for each in FROZEN))
        for shard in range(SHARDS):
            watching.append(await company.cleanup.enter_async_context(await company.connect(shard)))
            await watching[-1].set_autocommit(True)
        for _ in range(WORKERS):
            workers.append(Worker(company, {shard: await company.wire_to(shard) for shard in range(SHARDS)}))
        yield Run(company, api, workers, watching)
