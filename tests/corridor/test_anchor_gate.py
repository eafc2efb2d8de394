import asyncio
from contextlib import ExitStack

import pytest

from anchors import Unavailable
from corridor import anchor_gate
from corridor.anchor_gate import AnchorGate, Busy


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setattr(anchor_gate, "_AT_ONCE", 1)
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


def test_a_backlog_that_is_turned_away_is_told_to_come_back_spaced_out(gate):
    def turned_away():
        with pytest.raises(Busy) as busy, gate.opening():
            pass
        return busy.value.seconds

    with ExitStack() as places:
        for _ in range(anchor_gate._MOST_OPENING):
            places.enter_context(gate.opening())
        waits = [turned_away() for _ in range(3000)]
        gate._booked_until += 3600
        longest = turned_away()

    assert waits[0] < 1 < 4 < max(waits)
    assert 60 <= longest <= 120
    with gate.opening():
        assert len(gate._opening) == 1
