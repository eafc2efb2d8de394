"""Payouts that have ended, against their own entries and their anchors' word."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from anchors import Anchor, AnchorError, Order, Stage, UnknownOrder
from bridge import BridgeError
from corridor.app import Corridor
from corridor.errors import TryLater
from corridor.explaining import explain
from ledger import UNIT
from ledger.batching import query
from reconciliation.concurrency import each_of
from reconciliation.findings import STATEMENT, BreakKind, Finding, Findings
from reconciliation.orders import Expected, disagreement, is_final
from reconciliation.statements import Row

Statement = Mapping[str, list[Row]]

_ENTRIES_AT_A_TIME = 50_000
_ORDERS_AT_A_TIME = 1000
_AT_ONCE = 16

_POSTINGS = """
    select substring(max(e.closes) from '^[0-9a-f-]{36}(?=:)')::uuid as payout,
           max(e.booked_at) filter (where e.closes is not null) as ended_at,
           coalesce(sum(posted.amount) filter (where a.kind in ('anchor', 'escrow', 'bridge_payable')), 0)
               as away
    from ledger_entries e, unnest(e.accounts, e.amounts) posted (account_id, amount), ledger_accounts a
    where e.reference = whose.reference and a.id = posted.account_id
"""
_REGISTER = f"""
    insert into reconciled_payouts (id, ended_at, due, left_money_away)
    select p.id, books.ended_at, p.anchor_order is not null, books.away > 0
    from (
        select distinct reference from ledger_entries
        where id > :after and id <= :through and key !~ '^(payment|fee|line):'
    ) whose, lateral ({_POSTINGS}) books join payouts p on p.id = books.payout
    on conflict (id) do update set due = excluded.due, left_money_away = excluded.left_money_away
"""
_PROGRESS = "update reconciled_payouts_progress set entry = :through"
_ENDED = """
    select r.*, p.outcome, p.anchor_order, p.external_order, p.return_id, p.given_back,
           s.input ->> 'reference' as reference, s.input ->> 'asset' as asset,
           (s.input ->> 'amount')::bigint as amount, extract(epoch from now() - r.ended_at) as age
    from reconciled_payouts r join payouts p using (id) join sagas s using (id)
"""
_DUE = f"{_ENDED} where due and r.id > cast(:after as uuid) order by r.id limit :limit"
_KNOWN = "select external_order from payouts where external_order = q #>> '{}'"
_LISTED = f"""
    select listed, ended.* from unnest(cast(:orders as text[])) listed
    join payouts known on known.external_order = listed
    left join lateral ({_ENDED} where r.id = known.id limit 1) ended on true
"""
_ANSWERED = """
    update reconciled_payouts r set
        due = a.due, was_final = a.was_final, api_disagrees = a.api_disagrees,
        disagreement = a.disagreement, fingerprint = a.fingerprint
    from jsonb_populate_recordset(null::reconciled_payouts, %s) a where r.id = a.id
"""
# A return credits the customer before it empties the escrow, so one that is under way is no fault.
_AT_FAULT = f"""
    select whose.*, case when its_return.status <> 'completed' then 0 else books.away end as away
    from ({_ENDED} where left_money_away or disagreement is not null) whose
    cross join lateral ({_POSTINGS}) books left join sagas its_return on its_return.id = whose.return_id
"""


async def register(app: Corridor, sealed_through: int, *, full: bool) -> None:
    """Take in the payouts that have ended, or had a new entry, since the last run."""
    async with app.database.connect() as connection:
        done = 0 if full else await connection.scalar(text("select entry from reconciled_payouts_progress"))
    for after in range(done, sealed_through, _ENTRIES_AT_A_TIME):
        stretch = {"after": after, "through": min(after + _ENTRIES_AT_A_TIME, sealed_through)}
        async with app.database.begin() as connection:
            await connection.execute(text(_REGISTER), stretch)
            await connection.execute(text(_PROGRESS), stretch)


async def take_statement(app: Corridor, anchor: str, statement: Statement, findings: Findings) -> set[Any]:
    """Returns the payouts for which the statement has the anchor's last word."""
    ours, answers = set(), []
    orders = [f"{anchor}/{each}" for each in statement]
    for start in range(0, len(orders), _ORDERS_AT_A_TIME):
        async with app.database.connect() as connection:
            listed = await connection.execute(
                text(_LISTED), {"orders": orders[start : start + _ORDERS_AT_A_TIME]}
            )
        for payout in listed:
            ours.add(order_id := payout.listed.partition("/")[2])
            # A row that is still pending may only be older than the payout's end.
            ended = [each.order for each in statement[order_id] if each.order.stage is not Stage.PENDING]
            if ended and payout.id:
                verdicts = [_answer(payout, each) for each in ended]
                verdict = next((each for each in verdicts if each["disagreement"]), verdicts[0])
                if verdict["disagreement"] or not payout.api_disagrees:
                    answers.append(verdict | {"api_disagrees": payout.api_disagrees})
    async with app.database.begin() as connection:
        await query(connection, _ANSWERED, answers)
    unknown = await _of_no_shard(app, anchor, statement.keys() - ours, findings)
    for order_id, rows in statement.items():
        if order_id not in ours and order_id not in unknown:
            continue
        source = f"{STATEMENT} {anchor}/{order_id}"
        if all(each.order.stage is not Stage.PENDING for each in rows):  # Else it may yet be completed.
            findings.read.add(source)
        findings.found += _odd_rows(source, rows, await app.engine.now(), is_ours=order_id in ours)
    return {each["id"] for each in answers}


async def _of_no_shard(app: Corridor, anchor: str, order_ids: set[str], findings: Findings) -> set[str]:
    """Of the orders that this shard does not know, those that no other does. The first shard reports them."""
    if app.shard or not order_ids:
        return set()
    orders: list[object] = [f"{anchor}/{each}" for each in order_ids]
    for other in app.shards.all[1:]:
        try:
            known = await app.shards.ask(other, lambda shard: shard.lookups.ask_many(_KNOWN, orders))
        except TryLater as error:
            findings.unreadable.append(str(error))
            return set()
        order_ids = order_ids - {each.partition("/")[2] for each in known if each}
    return order_ids


async def ask_anchors(
    app: Corridor, skip: set[Any], findings: Findings, on_answers: Callable[[int], None]
) -> None:
    """Ask about each order whose answer is not final yet. One that cannot be read keeps its last answer."""
    unanswered: Counter[str] = Counter()
    causes: dict[str, str] = {}
    answers: list[dict[str, Any]] = []

    async def ask(payout: Any) -> None:
        name, _, order_id = payout.anchor_order.partition("/")
        patience = app.settings.reconcile_hold_seconds
        if name not in app.settings.anchors:
            answers.append(_no_answer(payout, f"{name} is no longer in corridor.toml", patience))
            return
        try:
            order = await app.rails.gate(name).ask(lambda it: _look_up(it, order_id), about=str(payout.id))
            answers.append(
                _no_answer(payout, order, patience) if isinstance(order, str) else _answer(payout, order)
            )
        except (AnchorError, BridgeError) as error:
            unanswered[name] += 1
            causes.setdefault(name, str(explain(error)))

    after = "0" * 32
    while True:
        async with app.database.connect() as connection:
            due = (await connection.execute(text(_DUE), {"after": after, "limit": _ORDERS_AT_A_TIME})).all()
        if not due:
            break
        await each_of([each for each in due if each.id not in skip], ask, at_once=_AT_ONCE)
        async with app.database.begin() as connection:
            await query(connection, _ANSWERED, answers)
        on_answers(len(answers))
        answers.clear()
        after = due[-1].id
    findings.unreadable += [
        f"anchor {name} left {count} of its orders unanswered: {causes[name]}"
        for name, count in unanswered.items()
    ]


async def faults(connection: AsyncConnection) -> list[Finding]:
    found = []
    for payout in await connection.execute(text(_AT_FAULT)):
        about = {
            "subject": str(payout.id),
            "payout": str(payout.id),
            "since": payout.ended_at,
            "asset": payout.asset,
        }
        if payout.disagreement:
            action = f"Ask the anchor about order {payout.external_order}, and for proof of what it paid."
            if payout.outcome == "delivered":
                action += " If it has bounced, a worker opens a return at its next look."
            found.append(
                Finding(
                    kind=BreakKind.ANCHOR_DISAGREES,
                    amount=payout.amount,
                    fingerprint=payout.fingerprint,
                    cause=payout.disagreement,
                    action=action,
                    **about,
                )
            )
        if payout.away > 0:
            gave_back = _expected(payout).delivered is False
            found.append(
                Finding(
                    kind=BreakKind.REFUND_WITHOUT_REVIEW if gave_back else BreakKind.WRONG_AMOUNT,
                    amount=int(payout.away),
                    cause=f"It ended {payout.outcome} with this much still at the anchor or in the escrow: "
                    "neither delivered, nor refunded, nor written off.",
                    action="Follow the money with `corridor payout show`, and ask its holder for it.",
                    **about,
                )
            )
    return found


async def _look_up(anchor: Anchor, order_id: str) -> Order | str:
    """The order, or why there is none. That is an answer too: as a failure, a few would pause the anchor."""
    try:
        return await anchor.order(order_id)
    except UnknownOrder as error:
        return str(error)


def _expected(payout: Any) -> Expected:
    return Expected(
        asset=payout.asset,
        amount=payout.amount,
        outcome=payout.outcome.replace("_", " "),
        funded=payout.outcome not in ("refused", "cancelled"),
        delivered=None if payout.return_id else payout.outcome == "delivered",
        refund_known=bool(payout.outcome == "refunded" or payout.return_id or payout.given_back),
    )


def _answer(payout: Any, order: Order) -> dict[str, Any]:
    expected = _expected(payout)
    final, found = is_final(expected, order), disagreement(expected, order)
    return {
        "id": payout.id,
        "due": not final,
        "was_final": final,
        "api_disagrees": found is not None,
        "disagreement": found and found.cause,
        "fingerprint": found and found.fingerprint,
    }


def _no_answer(payout: Any, why: str, patience_seconds: float) -> dict[str, Any]:
    """Waiting will not bring an answer, so the last one stands, or else a person has to decide."""
    last = dict(payout._mapping)
    kept = {name: last[name] for name in ("id", "was_final", "api_disagrees", "disagreement", "fingerprint")}
    if payout.was_final or payout.disagreement:
        return kept | {"due": not payout.was_final}
    if not _expected(payout).funded:  # Anchors drop orders that were never paid for.
        return kept | {"due": payout.age <= patience_seconds}
    cause = f"The anchor has never confirmed how it ended, and its order cannot be read: {why}."
    return kept | {"due": True, "disagreement": cause, "fingerprint": "no answer"}


def _odd_rows(source: str, rows: list[Row], now: datetime, *, is_ours: bool) -> list[Finding]:
    paid = [each for each in rows if each.order.stage is Stage.DELIVERED]
    if len(paid) > 1:
        kind, cause = BreakKind.DUPLICATE, f"Rows {paid[0].number} and {paid[1].number} both complete it."
    elif paid and not is_ours:
        kind, cause = BreakKind.ANCHOR_DISAGREES, f"Row {paid[0].number} completes an order of no payout's."
    else:
        return []
    return [
        Finding(
            kind=kind,
            subject=source,
            source=source,
            since=now,
            amount=int((paid[0].order.amount_in or 0) * UNIT),
            fingerprint=f"{len(paid)} completed",
            cause=f"In the {source}: {cause}",
            action="Ask the anchor who paid for it, and whom it paid.",
        )
    ]
