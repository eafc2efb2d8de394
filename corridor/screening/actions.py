"""Changing the rules. One person can tighten them at once; loosening them takes two."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from uuid import UUID

import orjson
from sqlalchemy import text

from corridor.app import Corridor
from corridor.company_rows import level_copies
from corridor.customers import customer_name, get_customer
from corridor.errors import CorridorError, NotFound
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit, replace_everywhere
from corridor.paging import Page, Uuid, paged
from corridor.payouts.account_numbers import masked, normalise
from corridor.plain import Json
from corridor.screening.marks import account_mark, name_mark
from corridor.text import one_line, typed_id
from ledger import format_amount, parse_amount
from ledger.batching import Write

_FREEZE = """
    update customers c set frozen_at = case when f.frozen then coalesce(frozen_at, now()) end
    from jsonb_to_recordset(%s) f (name text, frozen boolean) where c.name = f.name
"""
_SET_LIMITS = """
    insert into customer_limits select * from jsonb_populate_recordset(null::customer_limits, %s)
    on conflict (customer, asset) do update
    set (per_payout, per_day, approval_above)
        = (excluded.per_payout, excluded.per_day, excluded.approval_above)
"""
_OWN_LIMITS = "select to_json(l) from customer_limits l where (customer, asset) = (q ->> 0, q ->> 1)"
_DENIED = """
    select d.id::text, created_at, details from deny_list d
    where d.id {comparison} cast(:id as uuid) and details is not null order by d.id limit :count
"""


@dataclass(frozen=True, kw_only=True)
class _AboutCustomer(Action):
    customer: str

    async def shard(self, app: Corridor) -> Corridor:
        return await app.shards.of_customer(customer_name(self.customer))

    async def prepare(self, app: Corridor) -> Self:
        return replace(self, customer=(await get_customer(app, self.customer)).name)


@dataclass(frozen=True, kw_only=True)
class Freeze(_AboutCustomer):
    """No new payout, transfer or withdrawal. Deposits are still credited, and what is under way goes on."""

    action = "customer.freeze"
    alone = True

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await commit(
            app, Write(_FREEZE, {"name": self.customer, "frozen": True}), decision.line(self.customer)
        )
        return {"name": self.customer, "frozen": True}


@dataclass(frozen=True, kw_only=True)
class Unfreeze(_AboutCustomer):
    action = "customer.unfreeze"

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await commit(
            app, Write(_FREEZE, {"name": self.customer, "frozen": False}), decision.line(self.customer)
        )
        return {"name": self.customer, "frozen": False}


@dataclass(frozen=True, kw_only=True)
class SetLimits(_AboutCustomer):
    """Replaces the customer's own limits, but for those named in `keep`. For None, corridor.toml's holds."""

    action = "customer.limits"
    asset: str | None = None
    per_payout: str | None = None
    per_day: str | None = None
    approval_above: str | None = None
    keep: Sequence[str] = field(default=(), repr=False)

    async def prepare(self, app: Corridor) -> Self:
        self._limits()
        action, asset = await super().prepare(app), app.settings.asset(self.asset)
        own = await app.lookups.ask(_OWN_LIMITS, [action.customer, asset]) or {}
        kept: Json = {name: None if own.get(name) is None else format_amount(own[name]) for name in self.keep}
        return replace(action, asset=asset.code, **kept)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        now = await self.prepare(app)  # Those to keep may have changed since it was proposed.
        row = {"customer": self.customer, "asset": app.settings.asset(self.asset)} | now._limits()
        shown = await now.summary(app)
        await commit(app, Write(_SET_LIMITS, row), decision.line(self.customer, **shown))
        return shown

    def _limits(self) -> Json:
        typed = {
            "per_payout": self.per_payout,
            "per_day": self.per_day,
            "approval_above": self.approval_above,
        }
        return {name: None if value is None else parse_amount(value) for name, value in typed.items()}


@dataclass(frozen=True, kw_only=True)
class Deny(Action):
    """A recipient's or a sender's name, or an account as `route` would read it."""

    action = "deny.add"
    alone = True
    name: str | None = field(default=None, repr=False)
    route: str | None = None
    account: str | None = field(default=None, repr=False)
    bank_code: str | None = field(default=None, repr=False)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if self.name is not None and self.account is None:
            name = one_line(" ".join(self.name.split()), "the name", most=140)
            mark, shown = name_mark(app.identities, name), {"kind": "name", "value": name}
        elif self.name is None and self.account is not None and self.route is not None:
            route = app.settings.route(self.route)
            account, _ = normalise(route.method, route.country, self.account, self.bank_code)
            mark, shown = account_mark(app.identities, account), {"kind": "account", "value": masked(account)}
        else:
            raise CorridorError("give either a name, or an account with its route")
        entry = str(UUID(mark))
        await _change(app, entry, app.seal.close(entry, orjson.dumps(shown)), decision)
        return {"id": entry} | shown


@dataclass(frozen=True, kw_only=True)
class Allow(Action):
    action = "deny.remove"
    id: str

    async def prepare(self, app: Corridor) -> Self:
        entry = typed_id(self.id, "the id of an entry of the deny list")
        await level_copies(app, "deny_list")
        if not await _denied(app, "=", entry, 1):
            raise NotFound(f"the deny list has no entry {entry}")
        return replace(self, id=entry)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        await _change(app, self.id, None, decision)
        return {"id": self.id}


TWO_PERSON_ACTIONS = (Unfreeze, SetLimits, Allow)


async def list_denied(app: Corridor, *, limit: int = 100, cursor: str | None = None) -> Page:
    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        return await _denied(shard, ">", last["id"] if last else "0" * 32, count)

    await level_copies(app, "deny_list")
    return await paged(app, read, key={"id": Uuid}, limit=limit, cursor=cursor, only=app.shards.any_from(app))


async def _change(app: Corridor, entry: str, details: str | None, decision: Decision) -> None:
    row = {"id": entry, "created_at": await app.engine.now(), "details": details}
    await replace_everywhere(app, "deny_list", row, decision.line(entry))


async def _denied(shard: Corridor, comparison: str, entry: str, count: int) -> list[Json]:
    async with shard.database.connect() as connection:
        rows = await connection.execute(
            text(_DENIED.format(comparison=comparison)), {"id": entry, "count": count}
        )
    return [
        {"id": row.id, **orjson.loads(shard.seal.open(row.id, row.details)), "created_at": row.created_at}
        for row in rows
    ]
