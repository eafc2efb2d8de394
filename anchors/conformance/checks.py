"""One function for each promise that a payout relies on."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import aiohttp

from anchors.conformance.bench import Bench, Fault, outcome, require
from anchors.interface import (
    AnchorError,
    NotReady,
    Order,
    OrderRequest,
    Quote,
    QuoteRequest,
    Refused,
    Stage,
    Unavailable,
)
from anchors.transactions import read_instructions
from ledger import UNIT, Asset

_MOST_REQUESTS = 50


async def an_order_asks_for_what_was_agreed(bench: Bench) -> None:
    request = bench.request
    async with bench.adapter() as anchor:
        await anchor.check(request.asset)
        order_id = await bench.opened(anchor, request)
        require(isinstance(order_id, str) and anchor.external_id(order_id), "an order's id must be text")
        order, where = await bench.ready(anchor, order_id, request)
    require(order.amount_in in (None, Decimal(request.amount) / UNIT), "amount_in must be the amount ordered")
    require(order.asset_in in (None, request.asset), "asset_in must be the asset ordered")
    require(order.currency_out in (None, request.currency), "currency_out must be the currency ordered")
    require(order.fund_by is None or order.fund_by.tzinfo, "fund_by must have a time zone")
    try:
        usable = read_instructions(where.account, where.memo_type, where.memo) == where
    except Refused:
        usable = False
    require(usable, "instructions must hold a Stellar address, and a memo of its type (a hash in base64)")


async def each_order_is_its_own(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        ids = [await bench.opened(anchor, bench.request) for _ in range(2)]
        require(ids[0] != ids[1], "two equal requests must make two orders")
        first, second = [(await bench.ready(anchor, each, bench.request))[1] for each in ids]
    require(first != second, "two orders must not share their instructions")


async def another_process_finds_the_order(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        order_id = await bench.opened(anchor, bench.request)
        _, instructions = await bench.ready(anchor, order_id, bench.request)
    async with bench.adapter() as other:
        found = await outcome(other.order(order_id))
    same = isinstance(found, Order) and found.instructions == instructions
    require(same, "the id alone must find the order, with the same instructions")


async def a_funded_order_is_delivered(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        order_id, order = await bench.fund_until(anchor, bench.request, Stage.DELIVERED)
        require((await anchor.order(order_id)).stage is Stage.DELIVERED, "a delivered order must stay so")
    require(not order.refunded, "an order that was delivered in full must not be refunded")
    amount = order.amount_out
    require(
        amount is None or (isinstance(amount, Decimal) and amount > 0), "amount_out must be a Decimal above 0"
    )


async def a_failed_order_is_not_delivered(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        await bench.fund_until(anchor, bench.failing, Stage.FAILED)


async def a_refusal_is_definite_and_discreet(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        answer = await outcome(bench.opened(anchor, bench.refused))
        if isinstance(answer, str):  # Some partners take the order first, and then end it.
            goal = "an order that is turned down must be Refused, or fail"
            await bench.follow(anchor, answer, bench.refused, lambda it: it.stage is Stage.FAILED, goal)
            return
    require(isinstance(answer, Refused), "an order that is turned down must raise Refused")
    require(bench.refused.recipient.account not in str(answer), "an error must not quote the account")


async def an_unknown_asset_is_refused(bench: Bench) -> None:
    asset = Asset(f"NOSUCH:{bench.request.asset.issuer}")
    async with bench.adapter() as anchor:
        answer = await outcome(anchor.open_order(replace(bench.request, asset=asset)))
    require(
        isinstance(answer, Refused), "an order in an asset that the partner does not take must be Refused"
    )


async def an_unknown_order_has_no_outcome(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        order_id = await bench.opened(anchor, bench.request)
        unknown = order_id[:-4] + ("1111" if order_id.endswith("0000") else "0000")
        answer = await outcome(anchor.order(unknown))
    require(
        isinstance(answer, AnchorError), "an order that is not found must raise, and not seem to have failed"
    )


async def an_outage_is_no_verdict(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        order_id = await bench.opened(anchor, bench.request)
    for fault in (_lose, _break):
        async with bench.adapter(fault) as anchor:
            answers = await outcome(anchor.order(order_id)), await outcome(anchor.open_order(bench.request))
        for answer in answers:
            require(isinstance(answer, Unavailable), "a lost reply or a status of 503 must raise Unavailable")
            require(bench.request.recipient.account not in str(answer), "an error must not quote the account")


async def a_lost_reply_opens_no_second_order(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        await bench.opened(anchor, bench.request)  # The partner now knows the people.
    for number in range(_MOST_REQUESTS):
        before, seen = await bench.count_orders(), itertools.count()
        async with bench.adapter(_lose_one(number, seen)) as anchor:
            await outcome(anchor.open_order(bench.request))
        require(
            await bench.count_orders() <= before + 1,
            "open_order must not repeat a request that may have worked",
        )
        if next(seen) <= number:
            return


async def a_quote_is_sane_and_kept(bench: Bench) -> None:
    request = bench.request
    async with bench.adapter() as anchor:
        if (quote := await anchor.quote(_question(request, amount=request.amount))) is None:
            return
        _require_sane(quote)
        reverse = await outcome(anchor.quote(_question(request, amount_out=quote.amount_out)))
        if isinstance(reverse, Quote):
            _require_sane(reverse)
        else:
            require(
                not isinstance(reverse, Unavailable | NotReady), "a quote by amount_out must get an answer"
            )
        if quote.id is not None:
            quoted = replace(request, amount=quote.amount, quote_id=quote.id)
            _, order = await bench.fund_until(anchor, quoted, Stage.DELIVERED)
            require(order.amount_out in (None, quote.amount_out), "a firm quote's amount must be delivered")


async def a_forged_callback_is_refused(bench: Bench) -> None:
    async with bench.adapter() as anchor:
        external_id = anchor.external_id(await bench.opened(anchor, bench.request))
        claim = f'{{"id": "{external_id}", "transaction": {{"id": "{external_id}", "status": "completed"}}}}'
        for body in (claim.encode(), b"\xff"):
            answer = await outcome(anchor.order_in_callback("corridor.example", {}, body))
            require(isinstance(answer, Refused), "a callback without the partner's signature must be Refused")


CHECKS: tuple[Callable[[Bench], Awaitable[None]], ...] = (
    an_order_asks_for_what_was_agreed,
    each_order_is_its_own,
    another_process_finds_the_order,
    a_funded_order_is_delivered,
    a_failed_order_is_not_delivered,
    a_refusal_is_definite_and_discreet,
    an_unknown_asset_is_refused,
    an_unknown_order_has_no_outcome,
    an_outage_is_no_verdict,
    a_lost_reply_opens_no_second_order,
    a_quote_is_sane_and_kept,
    a_forged_callback_is_refused,
)


def _lose(reply: aiohttp.ClientResponse) -> None:
    raise aiohttp.ServerDisconnectedError


def _break(reply: aiohttp.ClientResponse) -> None:
    reply.status = 503


def _lose_one(number: int, seen: "itertools.count[int]") -> Fault:
    return lambda reply: _lose(reply) if next(seen) == number else None


def _question(
    request: OrderRequest, amount: int | None = None, amount_out: Decimal | None = None
) -> QuoteRequest:
    return QuoteRequest(
        asset=request.asset,
        currency=request.currency,
        method=request.method,
        country=request.country,
        recipient_id=request.recipient.id,
        amount=amount,
        amount_out=amount_out,
    )


def _require_sane(quote: Quote) -> None:
    require(
        isinstance(quote.amount, int) and quote.amount > 0, "a quote's amount must be in stroops, above 0"
    )
    require(
        isinstance(quote.amount_out, Decimal) and quote.amount_out > 0, "amount_out must be a Decimal above 0"
    )
    require((quote.id is None) == (quote.expires_at is None), "a firm quote has both an id and an expiry")
    if expiry := quote.expires_at:
        require(
            expiry.tzinfo and expiry > datetime.now(UTC), "a quote must expire later, in a stated time zone"
        )
