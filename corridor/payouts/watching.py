"""Watches payouts whose sagas are at rest.

One under review only gains evidence. One that was delivered may bounce, which opens a return.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

import structlog
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection

from anchors import Order, Stage
from corridor.app import Corridor
from corridor.errors import NotFound
from corridor.payouts import refunds
from corridor.payouts.ordering import said
from corridor.payouts.outcomes import watch
from corridor.payouts.partner import FIRST_LOOK
from corridor.payouts.resolutions import ask_anchor
from corridor.payouts.returns import OFF_HUB_STEPS, RETURN
from corridor.payouts.terms import PARTNER
from corridor.payouts.waiting import pause_after
from corridor.saga import SagaExists, SagaView, Status, view_sagas
from corridor.saga.failures import printable
from corridor.settings import required
from ledger import format_amount
from ledger.batching import query, run_alone, write_all

log = structlog.get_logger()

_AT_ONCE = 200

_NOTICE_PAYMENTS = """
    with fresh as (
        update stellar_payments set noticed = true where id in (
            select id from stellar_payments where claim = 'suspense' and noticed is null
            limit 1000 for no key update skip locked
        ) returning receiver_id, memo
    )
    update payouts set watch_at = now() where id = any(array(
        select left(m.key, 36)::uuid from fresh f join movements m on m.tag = 'source:' || f.receiver_id
        where m.kind = 'funding'
        union
        select left(m.key, 36)::uuid from fresh f join movements m on m.memo = f.memo
        where m.kind = 'funding' and f.receiver_id is null and f.memo <> 'none'
    ))
"""
# The new time is a lease: if this process dies, another looks then.
_TAKE = """
    update payouts set watch_at = clock_timestamp() + interval '1 min' where id = any(array(
        select id from payouts where watch_at <= now()
        order by watch_at limit :most for no key update skip locked
    )) returning id::text, watch_at, return_id::text, given_back, now(), exists (
        select from movements m where m.key = concat_ws(':', payouts.id, 'partner.payout', 'funding') and (
            exists (select from stellar_payments where claim = 'suspense' and memo = m.memo) or
            exists (select from stellar_payments where claim = 'suspense' and receiver_id = substr(m.tag, 8))
        )
    ) as is_named  -- by money in suspense
"""
_NEXT = """
    update payouts p set watch_at = now() + make_interval(secs => n.seconds)
    from jsonb_to_recordset(%s) n (id uuid, leased timestamptz, seconds float8)
    where p.id = n.id and p.watch_at = n.leased
"""
_LEARN = """
    insert into payout_evidence (payout_id, source, fact)
    select payout_id, source, fact from jsonb_to_recordset(%s) e (payout_id uuid, source text, fact text)
    where fact is distinct from (
        select fact from payout_evidence known where (known.payout_id, known.source) = (e.payout_id, e.source)
        order by id desc limit 1
    )
"""


async def keep_watching(app: Corridor) -> None:
    while True:
        await asyncio.sleep(app.settings.deposit_poll_seconds)
        try:
            await look_at_those_due(app)
        except SQLAlchemyError as error:
            log.warning("could not watch payouts", error=type(error).__name__)


async def look_at_those_due(app: Corridor) -> None:
    async with app.database.begin() as connection:
        await connection.execute(text(_NOTICE_PAYMENTS))
    while True:
        async with app.database.begin() as connection:
            due = (await connection.execute(text(_TAKE), {"most": _AT_ONCE})).all()
            sagas = await view_sagas(
                connection, [each for row in due for each in (row.id, row.return_id) if each]
            )
        if not due:
            return
        facts: list[dict[str, str]] = []
        looks = (_look_or_later(app, row, sagas, facts) for row in due)
        pauses = await asyncio.gather(*looks)
        async with app.database.begin() as connection:
            await query(connection, _LEARN, facts)
            later = [
                {"id": row.id, "leased": row.watch_at, "seconds": each}
                for row, each in zip(due, pauses, strict=True)
            ]
            await query(connection, _NEXT, later)
        if len(due) < _AT_ONCE:
            return


async def receive_callback(app: Corridor, anchor: str, headers: Mapping[str, str], body: bytes) -> None:
    """A callback only prompts a look: what it says is never believed. Raises `Refused` for a forged one."""
    host = urlsplit(required(app.settings.callback_url, "callback_url")).netloc
    if anchor not in app.settings.anchors:
        raise NotFound(f"there is no anchor {anchor[:70]!r}")
    order = await app.rails.gate(anchor).insist(lambda each: each.order_in_callback(host, headers, body))
    if order is None or not order.isprintable():
        return
    sql, order = "select id::text from payouts where external_order = :order", f"{anchor}/{order}"
    if (shard := await app.shards.having(sql, order=order)) is None:
        return
    for (payout_id,) in await run_alone(shard.database, sql, order=order):
        async with shard.engine.signalling(payout_id) as connection:
            await write_all(connection, [watch(payout_id, in_seconds=0)])


async def evidence_of(connection: AsyncConnection, payout_id: str) -> list[dict[str, Any]]:
    sql = text("select at, source, fact from payout_evidence where payout_id = cast(:id as uuid) order by id")
    return [dict(each) for each in (await connection.execute(sql, {"id": payout_id})).mappings()]


async def _look_or_later(
    app: Corridor, row: Any, sagas: Mapping[str, SagaView], facts: list[dict[str, str]]
) -> float | None:
    try:
        return await _look(app, row, sagas[row.id], sagas.get(row.return_id), facts)
    except Exception as error:  # One payout's trouble must not stop the worker.
        log.warning("could not look at a payout", payout_id=row.id, error=type(error).__name__)
        return pause_after(app.settings.deposit_poll_seconds, _age(sagas[row.id], row.now))


async def _look(
    app: Corridor, row: Any, payout: SagaView, its_return: SagaView | None, facts: list[dict[str, str]]
) -> float | None:
    """Returns the seconds until the next look, if there is to be one."""
    shortest = app.settings.deposit_poll_seconds
    if payout.status is Status.RUNNING:
        await app.engine.signal(payout.id)
        # The end of its step has it watched again. But one that is not waiting may be ending just now.
        return None if payout.waiting_for else shortest
    open_case = next(
        (each for each in (payout, its_return) if each and each.status is not Status.COMPLETED), None
    )
    if (
        payout.status not in (Status.COMPLETED, Status.MANUAL_REVIEW)
        or row.given_back == payout.input["amount"]
    ):
        return None
    again = pause_after(shortest, _age(open_case or payout, row.now))
    payout = replace(payout, input=payout.input | {"given_back": row.given_back})
    order, back, word = (await ask_anchor(app, payout, insist=False)).order, 0, None
    # Most looks find a delivery that stands, and cost no more than the question.
    if open_case or row.is_named or order is None or order.refunded or order.stage is not Stage.DELIVERED:
        back = (await refunds.seen(app, payout, order)).amount
        word = printable((await app.details.of(payout.id)).redact(said(order))) if order else None
    if open_case:
        learned = {"anchor": word, "refunds": f"{format_amount(back)} has come back" if back else None}
        facts += [
            {"payout_id": payout.id, "source": source, "fact": fact}
            for source, fact in learned.items()
            if fact
        ]
        return again
    if back or _has_bounced(order, its_return or payout):
        await _open_return(app, payout, its_return, order, back, word)
        return shortest
    age, window = _age(payout, row.now), payout.input["return_seconds"]
    if order is None and payout.state_of(PARTNER).get("order") and age < 2 * window:
        return again
    return next((window * part - age for part in (FIRST_LOOK, 0.1, 1) if window * part > age), None)


def _has_bounced(order: Order | None, last_case: SagaView) -> bool:
    """Not if a person saw this very status, and held the payout delivered all the same."""
    seen = [step.result.get("status") for step in last_case.steps if step.result]
    return order is not None and order.stage is Stage.FAILED and order.status not in seen


async def _open_return(
    app: Corridor,
    payout: SagaView,
    earlier: SagaView | None,
    order: Order | None,
    back: int,
    word: str | None,
) -> None:
    failed = _has_bounced(order, earlier or payout)
    cause = f"the anchor reported {word}" if failed else f"{format_amount(back)} came back from the anchor"
    facts = {
        "kind": "return",
        "payout": payout.id,
        "partner": payout.state_of(PARTNER),
        "anchor": payout.state_of(PARTNER)["anchor"],
        "cause": f"after the delivery, {cause}",
        "bounced": failed or back >= payout.input["amount"] - payout.input["given_back"],
    }
    # From the case before it, so that two watchers open the same one.
    saga_id = app.identities.saga_id(f"return after {(earlier or payout).id}")
    with suppress(SagaExists):
        await app.engine.start(
            RETURN, saga_id, payout.input | facts, without=() if payout.input["leaves_hub"] else OFF_HUB_STEPS
        )


def _age(saga: SagaView, now: datetime) -> float:
    return (now - saga.updated_at).total_seconds()
