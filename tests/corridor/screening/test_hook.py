import asyncio

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from corridor.errors import CorridorError
from corridor.screening.actions import Freeze
from corridor.screening.settings import HookSettings
from corridor.signatures import as_secret
from tests.corridor.screening.test_rules import code_of
from tests.proxy import serving

SECRET = as_secret(bytes(range(32)))


async def hook(world, answer, **settings):
    """Returns what it is asked, each with its signature checked."""
    asked = []

    async def handle(request):
        asked.append(Webhook(SECRET).verify(await request.read(), dict(request.headers)))
        return await answer(asked[-1])

    url = await world.cleanup.enter_async_context(serving(handle))
    await world.reopen(screening=HookSettings(url=url, secret=SECRET, **settings))
    return asked


async def test_only_a_clear_yes_lets_a_payout_through(world):
    answers = {
        "error": web.json_response({"decision": "allow"}, status=500),
        "moved": web.json_response({"decision": "allow"}, status=307, headers={"location": "/"}),
        "empty": web.Response(),
        "vague": web.json_response({"decision": "ALLOW?"}),
        "long": web.json_response({"decision": "allow", "reason": "x" * 200_000}),
    }

    async def answer(payout):
        if payout["key"] == "slow":
            await asyncio.sleep(5)
        return (
            answers[payout["key"]] if payout["key"] in answers else web.json_response({"decision": "allow"})
        )

    await hook(world, answer, timeout_seconds=1)
    for key in (*answers, "slow"):
        assert await code_of(world.create(key=key)) == "screening_unavailable", key
    async with serving(answer) as stopped:
        await world.reopen(screening=HookSettings(url=stopped, secret=SECRET))
    assert await code_of(world.create()) == "screening_unavailable"
    assert await world.funds() == ("5000.0000000", "0.0000000")


async def test_it_allows_denies_or_asks_for_a_person_and_is_not_asked_about_a_repeat(world):
    async def answer(payout):
        return web.json_response(
            {"decision": payout["key"], "reason": f"{payout['recipient']['name']} is known"}
        )

    asked = await hook(world, answer)
    allowed = await world.create(key="allow", metadata={"invoice": "7"})
    assert await world.create(key="allow", metadata={"invoice": "7"}) == allowed
    assert [(each["id"], each["amount"], each["metadata"]) for each in asked] == [
        (allowed, "100.0000000", {"invoice": "7"})
    ]
    with pytest.raises(CorridorError, match=r"the screening service refused it: \*\*\* is known"):
        await world.create(key="deny")
    reviewed = await world.create(key="review")
    await world.work()
    assert (await world.payout(reviewed))["approval"]["cause"].endswith("asked for a review: *** is known")
    assert len(await world.sent()) == 1


async def test_a_customer_who_is_frozen_while_the_service_thinks_is_refused(world):
    async def answer(_):
        await world.decide(Freeze(customer="acme"))
        return web.json_response({"decision": "allow"})

    await hook(world, answer)
    assert await code_of(world.create()) == "customer_frozen"
