import asyncio

import pytest

from corridor.errors import CorridorError
from ledger import InsufficientFunds, LedgerError

STORED = "select count(*) from sagas union all select count(*) from ledger_entries"


async def test_six_payouts_of_1000_against_5000_are_five(world):
    await world.reopen({"fee": 0})
    first = [world.start(world.create(amount="1000")) for _ in range(3)]
    await asyncio.sleep(0)
    await world.reopen()  # The others come through another process's commits.
    results = await asyncio.gather(
        *first, *(world.create(amount="1000") for _ in range(3)), return_exceptions=True
    )
    assert sorted(type(each).__name__ for each in results) == [InsufficientFunds.__name__] + ["str"] * 5
    assert await world.funds() == ("0.0000000", "5000.0000000")
    assert await world.sql("select count(*) from payouts") == [(5,)]


async def test_bad_input_names_its_cause_and_stores_nothing(world):
    before = await world.sql(STORED)
    for changes, cause in [
        ({"amount": "1.00000001"}, "more than 7 decimal places"),
        ({"amount": "922337203685.4775808"}, "above Stellar's maximum"),
        ({"amount": "922337203685.4775807"}, "with its fee is above Stellar's maximum"),
        ({"amount": "0"}, "below the route's minimum of 1.0"),
        ({"amount": "5000"}, "insufficient funds"),
        ({"route": "gbp"}, "no route 'gbp'; the routes are: mxn, ngn"),
        ({"customer": "nobody"}, "no customer 'nobody'"),
        ({"key": " "}, "idempotency key must have"),
        ({"key": "a\0b"}, "control or invisible"),
        ({"name": ""}, "recipient's name must have"),
        ({"name": "x" * 141}, "recipient's name must have"),
        ({"account": "72312345668266085\udcff"}, "control or invisible"),
        ({"account": "723123456682660855"}, "check digit"),
        ({"account": "12345"}, "CLABE of 18 digits"),
        ({"bank_code": "002"}, "bank code differs"),
        ({"route": "ngn", "account": "14579"}, "NUBAN of 10 digits"),
        ({"route": "ngn", "bank_code": None}, "needs a bank code"),
        ({"route": "ngn", "bank_code": "058"}, "check digit"),
    ]:
        with pytest.raises((CorridorError, LedgerError), match=cause):
            await world.create(**changes)
    assert await world.sql(STORED) == before


async def test_one_key_is_one_payout_however_the_request_is_repeated(world):
    ids = await asyncio.gather(*(world.create(key="k", amount="4000", name="José Pérez") for _ in range(8)))
    typed_again = await world.create(
        key="k ", amount="4000.00", name=" Jose\u0301  Pe\u0301rez", account="723 123 45668266085-4"
    )
    await world.reopen(routes={})
    assert {*ids, typed_again} == {await world.create(key="k", amount="4000", name="José Pérez")}
    assert await world.funds() == ("999.7500000", "4000.2500000")


async def test_a_key_with_other_content_is_refused_but_another_customer_may_use_it(world):
    first = await world.create(key="k")
    for changes in ({"amount": "101"}, {"name": "Someone Else"}, {"route": "ngn"}):
        with pytest.raises(CorridorError, match=f"already used for a different payout, {first}"):
            await world.create(key="k", **changes)
    await world.customer("other", "200")
    assert await world.create(key="k", customer="other") != first
    assert await world.funds() == ("4899.7500000", "100.2500000")


async def test_a_payout_keeps_its_terms_when_its_route_changes(world):
    payout_id = await world.create("ngn")
    await world.reopen({"fee": 10**9, "leaves_hub": False})
    payout = await world.finish(payout_id)
    assert (payout["status"], payout["fee"], len(payout["steps"])) == ("completed", "0.2500000", 3)
