"""The rules that are applied before funds are held, to payouts and transfers alike.

They are asked first, so that a refusal is cheap and exact. Those that a race could break are
then enforced again by the database, in the commit that takes the money.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy.exc import IntegrityError

from corridor.errors import CorridorError, unknown_customer
from corridor.pauses import EVERYTHING
from corridor.screening.settings import Limits
from ledger import UNIT, Asset, format_amount
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.app import Corridor

PUBLIC_APPROVAL_ABOVE = 10_000 * UNIT

_NO_LIMITS = Limits()
_FACTS = f"""
    select json_build_array(
        clock_timestamp(),
        exists (select from sagas where id = (q ->> 'id')::uuid),
        c.frozen_at is not null,
        exists (
            select from jsonb_array_elements_text(q -> 'marks') mark
            join deny_list on id = mark::uuid and details is not null
        ),
        exists (select from pauses where route = q ->> 'route'),
        exists (select from pauses where route = '{EVERYTHING}'),
        coalesce((
            select amount from daily_totals
            where (customer, asset, day) = (c.name, q ->> 'asset', (now() at time zone 'UTC')::date)
        ), 0)::text,
        (now() at time zone 'UTC')::date, l.per_payout, l.per_day, l.approval_above
    )
    from customers c left join customer_limits l on (l.customer, l.asset) = (c.name, q ->> 'asset')
    where c.name = q ->> 'customer'
"""
_COUNT = "select screening_count(%s)"


class ScreenedOut(CorridorError):
    """Its `code` says by which rule."""


@dataclass(frozen=True, kw_only=True)
class Spending:
    id: str  # Of its saga.
    kind: str
    customer: str
    asset: Asset
    amount: int
    route: str | None = None
    marks: Sequence[str] = ()  # What the deny list would know its people and accounts by.


@dataclass(frozen=True)
class Facts:
    """How things stand for one spending, by the database."""

    now: datetime
    exists: bool
    frozen: bool
    denied: bool
    route_paused: bool
    all_paused: bool
    sent_today: int
    today: str
    per_payout: int | None
    per_day: int | None
    approval_above: int | None


async def facts_of(shard: "Corridor", spending: Spending) -> Facts:
    if (row := await shard.lookups.ask(_FACTS, spending)) is None:
        raise unknown_customer(spending.customer)
    return _read(shard, spending, row)


async def facts_of_many(shard: "Corridor", spendings: Sequence[Spending]) -> list[Facts | CorridorError]:
    rows = await shard.lookups.ask_many(_FACTS, list(spendings))
    return [
        _read(shard, it, row) if row else unknown_customer(it.customer)
        for it, row in zip(spendings, rows, strict=True)
    ]


def apply_rules(spending: Spending, facts: Facts) -> str | None:
    """Raises `ScreenedOut`. Returns why a second person is needed, if one is."""
    check_parties(spending, facts)
    if facts.route_paused:
        raise ScreenedOut(f"the route {spending.route} is paused", code="route_paused")
    code = spending.asset.code
    if facts.per_payout is not None and spending.amount > facts.per_payout:
        raise ScreenedOut(
            f"{spending.customer} may send at most {format_amount(facts.per_payout)} {code} at a time",
            code="limit_exceeded",
        )
    if facts.per_day is not None and facts.sent_today + spending.amount > facts.per_day:
        left = max(facts.per_day - facts.sent_today, 0)
        raise ScreenedOut(
            f"{spending.customer} may send {format_amount(facts.per_day)} {code} a day (UTC), "
            f"and {format_amount(left)} of that is left",
            code="daily_limit_exceeded",
        )
    if facts.approval_above is not None and spending.amount > facts.approval_above:
        return f"it is above {format_amount(facts.approval_above)} {code}"
    return None


def check_parties(spending: Spending, facts: Facts) -> None:
    if facts.frozen:
        raise ScreenedOut(f"the customer {spending.customer} is frozen", code="customer_frozen")
    if facts.denied:
        raise ScreenedOut("a name or an account in it is on the deny list", code="denied")


def counted(spending: Spending, facts: Facts, *, screened: bool = True) -> Write:
    """To commit with the entry that takes the customer's money."""
    row = {"customer": spending.customer, "asset": spending.asset, "day": facts.today}
    most = facts.per_day if screened else None
    return Write(_COUNT, row | {"amount": spending.amount, "most": most, "screened": screened})


def uncounted(customer: str, asset: str, day: str, amount: int) -> Write:
    """To commit with the entry that gives it back."""
    return Write(_COUNT, {"customer": customer, "asset": asset, "day": day, "amount": -amount})


def lost_race(error: IntegrityError, spending: Spending, facts: Facts) -> None:
    """Raises the refusal that `counted` met in the database, if that is what `error` is."""
    match getattr(getattr(error.orig, "diag", None), "constraint_name", None):
        case "customer_frozen":
            apply_rules(spending, replace(facts, frozen=True))
        case "daily_limit_exceeded":
            raise ScreenedOut(
                f"{spending.customer} may send {format_amount(facts.per_day or 0)} {spending.asset.code} "
                "a day (UTC), and other requests have just used that up",
                code="daily_limit_exceeded",
            )


async def limits_of(shard: "Corridor", customer: str) -> list[dict[str, str | None]]:
    """Those that hold for this customer, by asset, and how much of today's is used."""
    shown = []
    for asset in shard.settings.all_assets:
        facts = await facts_of(
            shard, Spending(id="0" * 32, kind="", customer=customer, asset=asset, amount=0)
        )
        amounts = {name: getattr(facts, name) for name in (*Limits.model_fields, "sent_today")}
        shown.append(
            {"asset": asset.code}
            | {name: None if it is None else format_amount(it) for name, it in amounts.items()}
        )
    return shown


def _usual_limits(app: "Corridor", asset: Asset) -> tuple[int | None, int | None, int | None]:
    limits = app.settings.limits.get(asset.code, _NO_LIMITS)
    unless_set = PUBLIC_APPROVAL_ABOVE if app.settings.is_public else None
    return limits.per_payout, limits.per_day, _first(limits.approval_above, unless_set)


def _read(shard: "Corridor", spending: Spending, row: list[Any]) -> Facts:
    limits = map(_first, row[8:], _usual_limits(shard, spending.asset))
    values = [datetime.fromisoformat(row[0]), *row[1:6], int(row[6]), row[7], *limits]
    return Facts(*values)  # type: ignore[arg-type]  # In the order of `_FACTS`.


def _first(own: int | None, usual: int | None) -> int | None:
    return usual if own is None else own
