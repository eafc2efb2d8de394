"""What a schedule can do. Each action counts a fault only once it has really changed something."""

import asyncio
from contextlib import asynccontextmanager, suppress

from tests.simulation import surges
from tests.simulation.plan import WORKERS
from tests.simulation.routes import ROUTES, UNIT
from tests.simulation.spoilers import SPOILERS
from tests.simulation.wires import Reply, problem


async def spoil(run, wire, fault, times):
    """Spoil that many requests, among others that get through."""

    async def answer(call):
        if wire in ("horizon", "submissions") and (call.method == "POST") != (wire == "submissions"):
            return None
        return await SPOILERS[fault](run.outside.wires[wire], call, run.dice)

    await _answer_some(run, wire, answer, fault, times)


async def lag(run, ledgers, times, head_too):
    """Have a lagging replica answer some reads. It is hardest to notice when the head comes from another."""

    async def answer(call):
        if call.method == "GET" and (head_too or not call.path.startswith("/ledgers")):
            return await run.outside.replica.stale_answer(call, ledgers)
        return None

    await _answer_some(run, "horizon", answer, "stale read", times)


async def rate_limit(run, wire):
    await _answer_all(run, wire, problem(429, "rate_limit_exceeded", "Retry-After: 1"), "429", seconds=1)


async def outage(run, anchor, seconds):
    await _answer_all(run, anchor, Reply(503), "anchor outage", seconds)


async def outage_in_flight(run, anchor, seconds):
    """An anchor goes down with its funding on the way. That arrives in the outage, or as it ends."""
    account = run.outside.sandbox.anchors[anchor].account
    async with _caught(run, "submissions", lambda amount, destination: destination == account) as holdup:
        if holdup.amount is not None:
            run.begin(outage(run, anchor, seconds))
            await run.unless_calm(asyncio.sleep(seconds * run.dice.choice([0.3, 1])))
            run.faults["late envelope in an outage"] += await holdup.deliver()


async def shorten_quotes(run, anchor, seconds):
    """Quotes last only seconds, until the funding of one is caught. That arrives just after its expiry."""
    controls, earlier = run.outside.sandbox.anchors[anchor], set(run.told.requests)
    holdup = run.hold_up("submissions", lambda amount, to: to == controls.account and amount not in earlier)
    controls.quote_seconds = seconds
    with suppress(TimeoutError):  # Behind a long line, no such quote may last until its turn.
        await asyncio.wait_for(run.unless_calm(holdup.caught.wait()), 3 * seconds)
    controls.quote_seconds = _USUAL_QUOTE_SECONDS
    if holdup.amount is not None:
        await asyncio.sleep(seconds)
    run.faults["late envelope after its quote"] += await holdup.deliver()


async def move_rate(run, anchor, percent, seconds):
    controls = run.outside.sandbox.anchors[anchor]
    step, made = controls.terms.rate * percent / 100, len(run.told.requests)
    controls.rate += step
    await run.unless_calm(asyncio.sleep(seconds))
    controls.rate -= step
    run.faults["rate move"] += any(
        each.route and anchor in ROUTES[each.route].anchors
        for each in list(run.told.requests.values())[made:]
    )


async def delay(run, wire, times, most_seconds):
    async def one():
        async with _caught(run, wire) as holdup:
            await run.unless_calm(asyncio.sleep(run.dice.uniform(0.2, most_seconds)))
            run.faults[_late(wire)] += await holdup.deliver()

    await asyncio.gather(*(one() for _ in range(times)))


async def cancel_in_flight(run, wire, times, race):
    """Cancel payouts whose payment is on its way. It arrives during the cancellation, or after it."""

    def of_a_payout(amount, destination):
        return run.told.requests[amount].route and destination != run.outside.treasury.public_key

    async def one():
        async with _caught(run, wire, of_a_payout) as holdup:
            if holdup.amount is None:
                return
            cancelling = run.begin(run.clients.cancel(holdup.amount))
            await asyncio.wait([cancelling], timeout=run.dice.uniform(0, 0.3) if race else 20)
            cancelled = holdup.amount in run.told.cancelled
            run.faults[_late(wire) + (" after a cancellation" if cancelled else "")] += await holdup.deliver()

    await asyncio.gather(*(one() for _ in range(times)))


async def surge(run, bid, ledgers):
    async with run.surging:
        while not run.calm.is_set():
            if await surges.outbid(run.outside, bid, ledgers):
                run.faults["fee surge"] += 1
                return


async def crash(run, worker):
    async with run.worker_locks[worker]:
        if await _freeze_at_work(run, run.workers[worker]):
            await run.workers[worker].crash()
            run.start_worker(worker)
            run.faults["worker crash"] += 1


async def stall(run, worker, leases):
    """Freeze a worker for longer than its leases last."""
    async with run.worker_locks[worker]:
        if held := await _freeze_at_work(run, run.workers[worker]):
            await asyncio.sleep(leases * run.plan.lease_seconds)
            tokens = dict(await run.database.rows(_TOKENS, [saga for saga, _ in held]))
            run.workers[worker].thaw()
            lost = any(tokens[saga] != token for saga, token in held)
            run.faults["worker stall with lost leases" if lost else "worker stall"] += 1


async def pause(run, route, seconds):
    await run.operators.pause(route)
    run.faults["pause"] += 1
    await asyncio.sleep(seconds)
    await run.operators.resume(route)


async def deposit(run, customer, units):
    await run.deposit(customer, units * UNIT)


async def back_up(run):
    async with run.backing_up:
        run.clients.note_backup()
        await run.database.back_up()


async def restore(run, in_flight=0, stale_reads=0, cancel_share=0):
    """Go back to the backup, while payments that it knows nothing of are still on their way."""
    async with run.backing_up, run.all_workers():
        holdups = [(wire, run.hold_up(wire)) for wire in ("submissions", "far side") * in_flight]
        with suppress(TimeoutError):
            async with asyncio.timeout(3):
                await asyncio.gather(*(holdup.caught.wait() for _, holdup in holdups))
        await run.stop_corridor()
        await run.check_before_restore()
        await run.database.restore()
        forgotten = run.clients.note_restore()
        if stale_reads:  # From a replica so far behind that it lacks much of what was forgotten.
            run.begin(lag(run, ledgers=100, times=stale_reads, head_too=False))
        await run.start_corridor(WORKERS)
    run.faults["restore"] += 1

    async def arrive(wire, holdup):
        await asyncio.sleep(run.dice.uniform(0, 1))
        run.faults[f"{_late(wire)} after a restore"] += await holdup.deliver()

    for wire, holdup in holdups:
        run.begin(arrive(wire, holdup))
    await run.operators.resume_everything()  # The backup may have been taken during a pause.
    await run.clients.replay(forgotten, cancel_share)


_USUAL_QUOTE_SECONDS = 600
_TOKENS = "select id::text, token::text from sagas where id = any(%s::uuid[])"


def _late(wire):
    return "late envelope" if wire == "submissions" else "late far funding"


@asynccontextmanager
async def _caught(run, wire, *wanted):
    holdup = run.hold_up(wire, *wanted)
    try:
        await run.unless_calm(holdup.caught.wait())
        yield holdup
    finally:
        await holdup.deliver()


async def _freeze_at_work(run, worker):
    """Freeze it at a moment when it holds leases, and return those."""
    while not run.calm.is_set() and not run.restoring:
        if worker.leases:
            await worker.freeze()
            if held := worker.leases:
                return held
            worker.thaw()
        await asyncio.sleep(0.02)
    return None


async def _answer_some(run, wire, answer, fault, times):
    left, done = times, asyncio.Event()

    async def rule(call):
        nonlocal left
        if left <= 0 or run.dice.random() < 0.5 or (reply := await answer(call)) is None:
            return None
        run.faults[fault] += 1
        if (left := left - 1) <= 0:
            done.set()
        return reply

    with run.outside.wires[wire].ruled_by(rule):
        await run.unless_calm(done.wait())


async def _answer_all(run, wire, reply, fault, seconds):
    """From the next request on. It counts as one fault, however many it turns away."""
    begun = asyncio.Event()

    async def rule(call):
        run.faults[fault] += not begun.is_set()
        begun.set()
        return reply

    with run.outside.wires[wire].ruled_by(rule):
        await run.unless_calm(begun.wait())
        await run.unless_calm(asyncio.sleep(seconds))
