"""Every reply that was recorded from django-polaris, given to the client over HTTP."""

import json
import re
import tomllib
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
from stellar_sdk import TransactionEnvelope

from anchors import Instructions, NeedsInfo, Order, Quote, QuoteRefused, Refused, Sender, Stage, Unavailable
from anchors.challenges import check_challenge
from anchors.sep1 import read_endpoints
from anchors.sep6 import Sep6Anchor
from ledger import UNIT, Asset, parse_amount
from tests.anchors.scripted import EXCHANGE, LOOK_UP, OPEN, ORDER, QUESTION, REQUEST, STORE, WITHDRAW
from tests.samples import SAMPLES, sample, sample_names

NAMES = {int(name.removeprefix("polaris/")[:2]): name for name in sample_names("polaris")}
PUBLISHED = tomllib.loads((SAMPLES / "polaris" / "00-stellar.toml").read_text())
USDC = Asset("{code}:{issuer}".format(**PUBLISHED["CURRENCIES"][0]))
READERS = {}


def reads(*numbers):
    def register(reader):
        READERS.update(dict.fromkeys(numbers, reader))
        return reader

    return register


def reply(number):
    return sample(NAMES[number])["status"], sample(NAMES[number])["body"]


def endpoints(server="DIRECT_PAYMENT_SERVER"):
    return read_endpoints(PUBLISHED, "it", PUBLISHED["NETWORK_PASSPHRASE"], None, server, local=True)


@pytest.mark.parametrize("name", sorted(each.name for each in (SAMPLES / "polaris").glob("[0-9]*")))
async def test_a_sample_is_read(anchor, monkeypatch, name):
    number = int(name[:2])
    assert number in READERS, "this sample is not covered"
    anchor.monkeypatch = monkeypatch
    await READERS[number](anchor, number)


@reads(0)
async def stellar_toml(anchor, number):
    found = endpoints()
    servers = found.login, found.customers, found.quotes, found.orders, endpoints("TRANSFER_SERVER").orders
    assert [each.path for each in servers] == ["/auth", "/kyc", "/sep38", "/sep31", "/sep6"]


@reads(1)
async def challenge(anchor, number):
    xdr, network = reply(1)[1]["transaction"], PUBLISHED["NETWORK_PASSPHRASE"]
    envelope, domain = TransactionEnvelope.from_xdr(xdr, network), endpoints().login.authority
    check_challenge(
        envelope,
        signing_key=endpoints().signing_key,
        home_domain=domain,
        login_domain=domain,
        account=sample(NAMES[1])["request"]["params"]["account"],
        memo=None,
        now=datetime.fromtimestamp(envelope.transaction.preconditions.time_bounds.min_time, UTC),
    )
    assert envelope.to_xdr() == xdr


@reads(2)
async def token(anchor, number):
    anchor.answer("POST /auth", reply(2))
    usual, seen = anchor.replies[ORDER], []
    anchor.replies[ORDER] = lambda request: seen.append(request.headers["Authorization"]) or usual(request)
    await anchor.sep31.order("1")
    assert seen == [f"Bearer {reply(2)[1]['token']}"]


@reads(3, 5, 6, 8, 17)
async def opening_in_sep31(anchor, number):
    anchor.answer("GET /sep31/info", reply(8))
    anchor.answer(LOOK_UP, reply(3), reply(6), reply(3), reply(3), reply(6))
    anchor.answer(STORE, reply(5))
    anchor.answer(OPEN, reply(17))
    with pytest.raises(NeedsInfo, match=r"^sender\.first_name, sender\.last_name$"):
        await anchor.sep31.open_order(REQUEST)
    request = replace(REQUEST, sender=Sender(1, "Some Sender"))
    assert await anchor.sep31.open_order(request) == reply(17)[1]["id"]
    assert anchor.sent(OPEN)[0]["sender_id"] == reply(6)[1]["id"]
    # What samples 4 and 7 were refused for.
    for asked in anchor.sent(LOOK_UP) + anchor.sent(STORE):
        assert ("memo" in asked) == ("memo_type" in asked) != ("id" in asked)
    with pytest.raises(Refused, match="no more than 10000"):
        await anchor.sep31.open_order(replace(request, amount=10_001 * UNIT))


@reads(4, 7, 14, 15, 16, 20, 21, 26, 29)
async def refusal(anchor, number):
    route = {4: STORE, 7: LOOK_UP, 26: EXCHANGE, 29: EXCHANGE}.get(number, OPEN)
    if route == STORE:
        anchor.answer(LOOK_UP, reply(3))
    anchor.answer(route, reply(number))
    status, body = reply(number)
    with pytest.raises(Refused, match=re.escape(" ".join(body.values()))):
        await (anchor.sep6 if route == EXCHANGE else anchor.sep31).open_order(REQUEST)
    if status == 403:
        assert anchor.count(route) == 2


@reads(9, 10, 11, 12, 13)
async def quote(anchor, number):
    told = reply(number if number in (10, 12) else 11)[1]
    firm = told | {"expires_at": "2999" + told["expires_at"][4:]} if "id" in told else None
    anchor.answer("GET /sep38/info", reply(9))
    anchor.answer("GET /sep38/price", reply(10))
    anchor.answer("POST /sep38/quote", *[reply(13)] * (number == 13), (201, firm) if firm else (404, {}))
    question = replace(QUESTION, asset=USDC, country="NG")
    if number == 12:
        question = replace(question, amount=None, amount_out=Decimal(told["buy_amount"]))
    found = await anchor.sep31.quote(question)
    booked = Quote(parse_amount(told["sell_amount"]), Decimal(told["buy_amount"]), told.get("id"))
    assert replace(found, expires_at=None) == booked
    if firm:
        assert found.expires_at.isoformat() == firm["expires_at"].replace("Z", "+00:00")
    asked = anchor.sent("POST /sep38/quote")[0]
    assert (asked["buy_delivery_method"], asked["country_code"]) == ("bank_account", "NG")
    assert re.search(r"\.[0-9]{6}Z$", asked["expire_after"])


@reads(18)
async def quote_reused(anchor, number):
    anchor.answer(OPEN, reply(18))
    with pytest.raises(QuoteRefused, match="already been used"):
        await anchor.sep31.open_order(replace(REQUEST, quote_id="q1"))


@reads(22)
async def unknown_order(anchor, number):
    anchor.answer(ORDER, reply(22))
    with pytest.raises(Unavailable, match="404"):
        await anchor.sep31.order("1")


@reads(23)
async def no_callbacks(anchor, number):
    status, body = reply(23)
    anchor.answer("PUT /sep31/transactions/1/callback", (status, body["_non_json_body"].encode()))
    assert await anchor.sep31.open_order(replace(REQUEST, callback_url="https://us.example/cb")) == "1"


@reads(24, 25, 27, 28)
async def opening_in_sep6(anchor, number):
    anchor.answer("GET /sep6/info", reply(24))
    anchor.answer(EXCHANGE, reply(25), reply(27))
    anchor.answer(WITHDRAW, reply(28))
    request = replace(REQUEST, asset=USDC)
    for each, route, answer in (
        (replace(request, quote_id="q1"), EXCHANGE, 27),
        (replace(request, currency="USD"), WITHDRAW, 28),
    ):
        assert anchor.sep6.external_id(await anchor.sep6.open_order(each)) == reply(answer)[1]["id"]
        taken = sample(NAMES[answer])["request"]["params"]
        assert anchor.sent(route)[-1].keys() >= taken.keys() - {"on_change_callback"}
    assert anchor.sent(EXCHANGE)[-1]["source_asset"] == f"stellar:{USDC}"


STAGES = {19: Stage.AWAITING_FUNDS, 30: Stage.AWAITING_FUNDS, 35: Stage.FAILED, 36: Stage.DELIVERED}
STAGES |= {37: Stage.DELIVERED} | dict.fromkeys((31, 32, 33, 34), Stage.PENDING)


@reads(*STAGES)
async def order(anchor, number):
    told = reply(number)[1]["transaction"]
    anchor.answer(f"GET {sample(NAMES[number])['request']['path']}", reply(number))
    if "kind" in told:
        found = await anchor.sep6.order(f"7:{told['id']}")
        where = Instructions(told["withdraw_anchor_account"], "hash", told["withdraw_memo"])
    else:
        found = await anchor.sep31.order(told["id"])
        where = Instructions(told["stellar_account_id"], "hash", told["stellar_memo"])
    expected = Order(
        STAGES[number], told["status"], told.get("message"), where, None, Decimal(told["amount_in"])
    )
    if told["amount_out"]:
        expected = replace(
            expected, asset_in=USDC, amount_out=Decimal(told["amount_out"]), currency_out="NGN"
        )
    assert found == expected


@reads(38)
async def callbacks(anchor, number):
    recorded = sample(NAMES[38])
    anchor.published["SIGNING_KEY"] = recorded["signing_key"]
    client = anchor.connect(Sep6Anchor, pinned_key=None)
    clock = SimpleNamespace(now=0)
    anchor.monkeypatch.setattr(client._login, "now", lambda: datetime.fromtimestamp(clock.now, UTC))
    for each in recorded["callbacks"]:
        delivery = recorded["signed_host"], {"Signature": each["signature"]}, each["raw_body"].encode()
        clock.now = int(each["signature"][2:12]) + 120
        assert await client.order_in_callback(*delivery) == json.loads(each["raw_body"])["transaction"]["id"]
        clock.now += 1
        with pytest.raises(Refused, match="two minutes"):
            await client.order_in_callback(*delivery)
