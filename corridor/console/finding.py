"""The one search. Each kind of name is looked up in an index that is there already."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import text

from bridge.history import payments_named
from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.payouts.refunds import fundings_named_by
from corridor.payouts.views import PayoutFilter, get_payout, list_payouts
from corridor.plain import Json
from corridor.text import typed_id

MOST = 20

_CUSTOMERS = """
    select name from customers where name >= :typed and name < :typed || chr(1114111)
    order by name limit :most
"""
_ORDERS = "select id::text from payouts where external_order = any(cast(:orders as text[]))"
_TRANSFERS = "select id::text from transfers where key = :typed limit :most"
_SIGNED = "select left(movement, 36) from envelopes where hash = :hash"
_KINDS = """
    select coalesce(input ->> 'payout', id::text), kind from sagas where id = any(cast(:ids as uuid[]))
    union select id::text, 'batch' from batches where id = any(cast(:ids as uuid[]))
"""


@dataclass
class Found:
    payouts: dict[str, Json] = field(default_factory=dict)
    others: dict[str, str] = field(default_factory=dict)  # The kind of each id that is no payout's.
    customers: list[str] = field(default_factory=list)
    payments: list[Json] = field(default_factory=list)  # On Stellar, and of no payout.


async def find(app: Corridor, typed: str) -> Found:
    """By id, idempotency key, reference, transaction hash, anchor's order, or a customer's first letters."""
    found = Found(
        {each["id"]: each for each in (await list_payouts(app, PayoutFilter(key=typed), limit=MOST)).data}
    )
    await app.shards.ask_all(lambda shard: _find_on(shard, typed, found))
    for saga_id, kind in list(found.others.items()):
        if kind.startswith("payout"):
            found.payouts[saga_id] = await get_payout(app, saga_id)
            del found.others[saga_id]
    found.customers = sorted(found.customers)[:MOST]
    return found


async def _find_on(shard: Corridor, typed: str, found: Found) -> None:
    ids, orders = [], [f"{anchor}/{typed}" for anchor in shard.settings.anchors]
    with suppress(CorridorError):
        ids.append(typed_id(typed, "an id"))
    async with shard.database.connect() as connection:
        found.customers.extend(await connection.scalars(text(_CUSTOMERS), {"typed": typed, "most": MOST}))
        ids += await connection.scalars(text(_ORDERS), {"orders": orders})
        ids += await connection.scalars(text(_TRANSFERS), {"typed": typed, "most": MOST})
        if re.fullmatch("[0-9a-f]{64}", digest := typed.lower()):
            ids.append(str(shard.identities.saga_id(digest)))
            ids += await connection.scalars(text(_SIGNED), {"hash": digest})
        for payment in await payments_named(connection, typed):
            if payment.claim in ("movement", "refund", "returned"):
                ids.append(str(payment.claimed_by)[:36])
                continue
            if payment.claim == "suspense":
                named = await fundings_named_by(connection, payment)
                ids += [each.payout for each in named if each.anchor == payment.sender][:MOST]
            found.payments.append(
                payment.shown() | {"owner": payment.claim == "deposit" and payment.claimed_by}
            )
        for saga_id, kind in await connection.execute(text(_KINDS), {"ids": ids}):
            found.others[saga_id] = kind
