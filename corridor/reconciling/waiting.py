"""Money that is waiting: holds, reviews and suspense. Each must add up, and none may wait for ever."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from bridge.history import SeenPayment, payments_where
from corridor.holds import OPEN_SAGAS, open_holds
from corridor.payouts.refunds import fundings_named_by
from corridor.plain import Json
from corridor.settings import Settings
from ledger import Asset, Kind, format_amount
from reconciliation.breaks import money
from reconciliation.explaining import stray
from reconciliation.findings import BreakKind, Finding, ItemKind

_SAGAS = f"""
    select coalesce(input ->> 'payout', id::text) as payout,
           id::text, status, s.created_at, s.updated_at, waiting_for, outcome, input ->> 'asset' as asset,
           case when jsonb_typeof(input -> 'amount') = 'number' then (input -> 'amount')::bigint end
               as amount,
           status in ('manual_review', 'stuck') as in_review,
           s.created_at < now() - :hold as held_long, s.updated_at < now() - :review as reviewed_long
    from ({OPEN_SAGAS}) open join sagas s using (id) left join payouts using (id)
"""
_CASES = """
    select p.id::text, replace(outcome, '_', ' ') as outcome,
           outcome = 'pending' or coalesce(its_return.status <> 'completed', false) as is_open
    from payouts p left join sagas its_return on its_return.id = p.return_id
    where p.id = any(cast(:ids as uuid[]))
"""
_BALANCES = "select owner, asset, -balance from ledger_accounts where kind = :kind"


async def check_holds(connection: AsyncConnection, settings: Settings) -> tuple[list[Finding], list[Json]]:
    holds = await open_holds(connection)
    due: Counter[tuple[str, str]] = Counter()
    for each in holds:
        due[each.customer, each.asset] += each.amount
    found, totals = await _add_up(connection, Kind.HOLD, due, "open payouts and moves")
    holding = {each.saga for each in holds}
    limits = {
        "hold": timedelta(seconds=settings.reconcile_hold_seconds),
        "review": timedelta(seconds=settings.reconcile_review_seconds),
    }
    for saga in await connection.execute(text(_SAGAS), limits):
        about = {"subject": saga.id, "payout": saga.payout, "asset": saga.asset, "amount": saga.amount}
        if saga.outcome == "pending" and saga.id not in holding:
            cause, action = "It is open, and nothing is held for it.", "Pause sending, and cancel it."
            kind, since = BreakKind.BALANCE_DRIFT, saga.updated_at
        elif saga.in_review and saga.reviewed_long:
            cause = "It waits for a person, and nobody has decided it."
            action = f"Decide it: `corridor review show {saga.id}`."
            kind, since = BreakKind.REVIEW_OVERDUE, saga.updated_at
        elif saga.id in holding and saga.held_long and not saga.in_review:
            cause = f"Its money is still held, and it waits for {saga.waiting_for or 'a worker'}."
            action = "Start a worker, remove what it waits for, or cancel it."
            kind, since = BreakKind.HOLD_OVERDUE, saga.created_at
        else:
            continue
        found.append(Finding(kind=kind, since=since, cause=cause, action=action, **about))
    return found, totals


async def check_suspense(connection: AsyncConnection, settings: Settings) -> tuple[list[Finding], list[Json]]:
    """The claims on payments say which are in suspense; the account must come to their sum."""
    payments = await payments_where(connection, "p.claim = 'suspense'")
    due: Counter[tuple[str, str]] = Counter()
    for each in payments:
        due["", each.asset] += each.amount
    found, totals = await _add_up(connection, Kind.SUSPENSE, due, "the payments in it")
    return found + [await _why_in_suspense(connection, each, settings) for each in payments], totals


async def _why_in_suspense(connection: AsyncConnection, payment: SeenPayment, settings: Settings) -> Finding:
    found = stray(
        payment.id, payment.asset, payment.amount, payment.at, payment.sender, settings.reconcile_dust
    )
    if payment.memo.kind == "none" and not payment.receiver_id and found.kind is ItemKind.DUST:
        return found
    # Anyone can copy a memo, so only the anchor's own payment counts as its refund.
    named = [each for each in await fundings_named_by(connection, payment) if each.anchor == payment.sender]
    if not named:
        return found
    cases = (await connection.execute(text(_CASES), {"ids": [each.payout for each in named]})).all()
    case = max(cases, key=lambda each: each.is_open)
    # A worker opens a return for a delivered payout as soon as it notices the payment.
    waited = (await _now(connection) - payment.at).total_seconds()
    if case.is_open or (case.outcome == "delivered" and waited <= settings.reconcile_in_flight_seconds):
        cause = "The anchor's refund waits for its payout's review."
        return replace(found, kind=ItemKind.IN_FLIGHT, payout=case.id, cause=cause, action="")
    return replace(
        found,
        kind=BreakKind.REFUND_WITHOUT_REVIEW,
        payout=case.id,
        cause=f"The anchor sent it back for a payout that has ended {case.outcome} and is not under review.",
        action="Start a worker, which opens a return."
        if case.outcome == "delivered"
        else "Ask the anchor why. If the company bore a loss: `corridor break resolve ID --account losses`.",
    )


async def _now(connection: AsyncConnection) -> datetime:
    now: datetime = (await connection.execute(text("select now()"))).scalar_one()
    return now


async def _add_up(
    connection: AsyncConnection, kind: Kind, due: Counter[tuple[str, str]], of_what: str
) -> tuple[list[Finding], list[Json]]:
    rows = await connection.execute(text(_BALANCES), {"kind": kind.value})
    booked = Counter({(owner, asset): int(amount) for owner, asset, amount in rows})
    now = await _now(connection)
    found = [
        Finding(
            kind=BreakKind.BALANCE_DRIFT,
            subject=f"{kind} {owner} {asset}",
            since=now,
            asset=asset,
            amount=abs(booked[owner, asset] - due[owner, asset]),
            fingerprint="above" if booked[owner, asset] > due[owner, asset] else "below",
            cause=f"The account {kind}{owner and ':'}{owner} has {format_amount(booked[owner, asset])} "
            f"{Asset(asset).code}, and {of_what} come to {format_amount(due[owner, asset])}.",
            action="Read its entries with `corridor ledger statement`, and run `corridor ledger verify`.",
        )
        for owner, asset in sorted(booked.keys() | due.keys())
        if booked[owner, asset] != due[owner, asset]
    ]

    def total(amounts: Counter[tuple[str, str]], asset: str) -> int:
        return sum(amount for (_, its_asset), amount in amounts.items() if its_asset == asset)

    return found, [
        {"account": kind.value, "books": format_amount(total(booked, asset))}
        | money(asset, total(due, asset))
        for asset in sorted({asset for _, asset in booked.keys() | due.keys()})
    ]
