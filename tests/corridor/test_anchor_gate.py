import asyncio

import pytest

from anchors import Unavailable
from corridor import anchor_gate, anchor_line
from corridor.anchor_gate import AnchorGate
from corridor.anchor_line import Busy


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setattr(anchor_line, "_AT_ONCE", 1)
    monkeypatch.setattr(anchor_gate, "_FIRST_PAUSE_SECONDS", 3600)
    return AnchorGate("slow", anchor=None)


async def answer(_):
    return "answered"


async def test_waiting_in_our_own_line_is_not_held_against_the_anchor(gate):
    released = asyncio.Event()
    first = asyncio.create_task(gate.ask(lambda _: released.wait()))
    await asyncio.sleep(0)

    in_line = (gate.ask(answer, about=str(each), seconds=0.01) for each in range(10))
    assert {type(each) for each in await asyncio.gather(*in_line, return_exceptions=True)} == {Busy}
    assert await gate.ask(answer, waits_its_turn=False) == "answered"

    released.set()
    assert await first
    assert await gate.ask(answer) == "answered"
    assert gate.results == {"answered": 3}


async def test_those_in_line_are_not_sent_to_an_anchor_that_was_paused_meanwhile(gate):
    async def fail(_):
        await asyncio.sleep(0)
        raise Unavailable("down")

    asked = (gate.ask(fail, about=str(each)) for each in range(8))
    errors = await asyncio.gather(*asked, return_exceptions=True)

    assert ["is paused" in str(each) for each in errors] == [False] * 5 + [True] * 3
    assert gate.results == {"failed": 5}


async def test_an_order_that_has_begun_does_not_wait_again(gate):
    calls = []

    async def note(name):
        calls.append(name)
        await asyncio.sleep(0)

    async def open_order(name):
        with gate.line.opening():
            for _ in ("quote", "order", "status"):
                await gate.ask(lambda _: note(name))

    polls = (gate.ask(lambda _: note("p")) for _ in range(6))
    await asyncio.gather(open_order("a"), *polls, open_order("b"))
    assert "".join(calls).endswith("pppbbb")
    assert (gate.line._borrowed, gate.line._turns.locked()) == (0, False)


async def test_a_backlog_that_is_turned_away_is_told_to_come_back_spaced_out(gate):
    released = asyncio.Event()

    async def open_order():
        try:
            with gate.line.opening():
                await released.wait()
        except Busy as busy:
            return busy.seconds

    admitted = asyncio.gather(*(open_order() for _ in range(anchor_line._MOST_OPENING)))
    await asyncio.sleep(0)
    waits = [await open_order() for _ in range(3000)]
    gate.line._booked_until += 3600
    longest = await open_order()
    released.set()

    assert min(waits) < 1 < 4 < max(waits)
    assert 60 <= longest <= 120
    assert {*await admitted, await open_order()} == {None}
