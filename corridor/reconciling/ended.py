"""Payouts that have ended, against their own entries and their anchors' word."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from anchors import AnchorError, Order, Stage
from bridge import BridgeError
from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.explaining import explain
from ledger import UNIT
from ledger.batching import query
from reconciliation.concurrency import each_of
from reconciliation.findings import BreakKind, Finding, Findings
from reconciliation.orders import Expected, disagreement, is_final
from reconciliation.statements import Row

Statement = Mapping[str, list[Row]]

_ENTRIES_AT_A_TIME = 50_000
_ORDERS_AT_A_TIME = 1000
_AT_ONCE = 16
_FAILURES_IN_A_ROW = 2 * _AT_ONCE  # Then the anchor is left alone for the rest of the run.

_REGISTER = """
    insert into reconciled_payouts (
        id, ended_at, amount, away, refund_booked, due, outcome, asset, anchor_order
    )
    select p.id, books.ended_at, (s.input ->> 'amount')::bigint, coalesce(books.away, 0), books.refund_booked,
           p.anchor_order is not null, p.outcome, s.input ->> 'asset', p.anchor_order
    from (
        select distinct reference from ledger_entries
        where id > :after and id <= :through and key !~ '^(payment|fee|line):'
    ) changed, lateral (
        select substring(max(e.closes) from '^[0-9a-f-]{36}(?=:)')::uuid as payout,
               max(e.booked_at) filter (where e.closes is not null) as ended_at,
               sum(posted.amount) filter (where a.kind in ('anchor', 'escrow', 'bridge_payable')) as away,
               -- The far side is debited once as the bridge fills, and again only by a refund.
               bool_or(a.kind = 'suspense')
                   or count(*) filter (where a.kind = 'sim:far' and posted.amount > 0) > 1 as refund_booked
        from ledger_entries e, unnest(e.accounts, e.amounts) posted (account_id, amount), ledger_accounts a
        where e.reference = changed.reference and a.id = posted.account_id
    ) books
    join payouts p on p.id = books.payout join sagas s on s.id = p.id
    on conflict (id) do update set
        (away, refund_booked, due, outcome, amount, anchor_order) = (
            excluded.away, excluded.refund_booked, excluded.due, excluded.outcome, excluded.amount,
            excluded.anchor_order
        )
"""
_PROGRESS = "update reconciled_payouts_progress set entry = :through"
_DUE = """
    select *, extract(epoch from now() - ended_at) as age from reconciled_payouts
    where due and id > cast(:after as uuid) order by id limit :limit
"""
_ORDERS = """
    select p.anchor_order as known_as, r.* from payouts p left join reconciled_payouts r using (id)
    where p.anchor_order > :anchor || '/' and p.anchor_order < :anchor || '0'
"""
_ANSWERED = """
    update reconciled_payouts r set due = a.due, disagreement = a.disagreement
    from jsonb_to_recordset(%s) a (id uuid, due boolean, disagreement text) where r.id = a.id
"""
_AT_FAULT = "select * from reconciled_payouts where away > 0 or disagreement is not null"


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
    external_id, unknown, answers = app.rails.anchors[anchor].external_id, dict(statement), []
    async with (
        snapshot(app.database) as connection,
        connection.stream(text(_ORDERS), {"anchor": anchor}) as result,
    ):
        async for payouts in result.partitions(5000):
            for payout in payouts:
                rows = unknown.pop(external_id(payout.known_as.partition("/")[2]), [])
                # A row that is still pending may only be older than the payout's end.
                ended = [each.order for each in rows if each.order.stage is not Stage.PENDING]
                if ended and payout.id:
                    verdicts = [_answer(payout, each) for each in ended]
                    answers.append(next((each for each in verdicts if each["disagreement"]), verdicts[0]))
    async with app.database.begin() as connection:
        await query(connection, _ANSWERED, answers)
    for order_id, rows in statement.items():
        findings.read.add(source := f"statement {anchor}/{order_id}")
        findings.found += _odd_rows(source, rows, is_ours=order_id not in unknown)
    return {each["id"] for each in answers}


async def ask_anchors(
    app: Corridor, skip: set[Any], findings: Findings, on_answers: Callable[[int], None]
) -> None:
    """Ask about each order whose answer is not final yet. One that cannot be read keeps its last answer."""
    failures: Counter[str] = Counter()
    unanswered: Counter[str] = Counter()
    causes: dict[str, str] = {}
    answers: list[dict[str, Any]] = []

    async def ask(payout: Any) -> None:
        name, _, order_id = payout.anchor_order.partition("/")
        try:
            if name not in app.rails.anchors:
                raise AnchorError("it is no longer in corridor.toml")
            if failures[name] >= _FAILURES_IN_A_ROW:
                raise AnchorError(causes.get(name, "it does not answer"))
            answers.append(_answer(payout, await app.rails.anchors[name].order(order_id)))
            failures[name] = 0
        except (AnchorError, BridgeError) as error:
            if not _expected(payout).funded and payout.age > app.settings.reconcile_hold_seconds:
                # Anchors drop orders that were never paid for.
                answers.append({"id": payout.id, "due": False, "disagreement": payout.disagreement})
                return
            failures[name] += 1
            unanswered[name] += 1
            causes[name] = str(explain(error))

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
            action = f"Ask the anchor about order {payout.anchor_order}, and for proof of what it paid."
            kind, cause = BreakKind.ANCHOR_DISAGREES, payout.disagreement
            found.append(Finding(kind=kind, amount=payout.amount, cause=cause, action=action, **about))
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


def _expected(payout: Any) -> Expected:
    return Expected(
        asset=payout.asset,
        amount=payout.amount,
        outcome=payout.outcome.replace("_", " "),
        funded=payout.outcome not in ("refused", "cancelled"),
        delivered=None if payout.outcome == "returned" else payout.outcome == "delivered",
        refund_booked=payout.refund_booked,
    )


def _answer(payout: Any, order: Order) -> dict[str, Any]:
    expected = _expected(payout)
    return {
        "id": payout.id,
        "due": not is_final(expected, order),
        "disagreement": disagreement(expected, order),
    }


def _odd_rows(source: str, rows: list[Row], *, is_ours: bool) -> list[Finding]:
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
            since=datetime.now(UTC),
            amount=int((paid[0].order.amount_in or 0) * UNIT),
            cause=f"In the {source}: {cause}",
            action="Ask the anchor who paid for it, and whom it paid.",
        )
    ]
