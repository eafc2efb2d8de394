"""Recipients that a customer pays again and again. Their ids are derived, so none is saved twice."""

from typing import Any

import orjson
from sqlalchemy import text

from anchors import Recipient
from corridor.app import Corridor
from corridor.customers import customer_name, require_customer
from corridor.errors import CorridorError, NotFound
from corridor.paging import Page, Time, Uuid, paged
from corridor.payouts.account_numbers import masked
from corridor.payouts.checking import recipient_of
from corridor.payouts.creation import payout_under
from corridor.plain import Json
from corridor.text import typed_id

_COLUMNS = "r.id::text, created_at, customer, route, details"
_SAVE = f"""
    insert into recipients as r (id, customer, route, details)
    values (cast(:id as uuid), :customer, :route, :details)
    on conflict (id) do update set route = r.route returning {_COLUMNS}
"""
_LIST = f"""
    select {_COLUMNS} from recipients r where customer = :customer {{after}}
    order by created_at desc, r.id desc limit :count
"""
_AFTER = "and (created_at, r.id) < (:created_at, cast(:id as uuid))"
_HAS = "select true from recipients where id = cast(:id as uuid)"
_SEALED = "select json_build_array(customer, route, details) from recipients where id = (q #>> '{}')::uuid"


async def save_recipient(
    app: Corridor, *, customer: str, route: str, name: str, account: str, bank_code: str | None = None
) -> Json:
    customer, way = customer_name(customer), app.settings.route(route)
    recipient = recipient_of(app, customer, way.method, way.country, name, account, bank_code)
    row = {"id": _id_of(app, route, recipient), "customer": customer, "route": route}
    row["details"] = app.seal.close(row["id"], orjson.dumps(_destination(recipient)))
    async with (await app.shards.of_customer(customer)).database.begin() as connection:
        await require_customer(connection, customer)
        return _describe(app, (await connection.execute(text(_SAVE), row)).one())


async def get_recipient(app: Corridor, recipient_id: str) -> Json:
    return await _one(
        app, recipient_id, f"select {_COLUMNS} from recipients r where r.id = cast(:id as uuid)"
    )


async def delete_recipient(app: Corridor, recipient_id: str) -> Json:
    """Payouts keep their own copy."""
    return await _one(
        app, recipient_id, f"delete from recipients r where r.id = cast(:id as uuid) returning {_COLUMNS}"
    )


async def list_recipients(
    app: Corridor, customer: str, *, limit: int = 100, cursor: str | None = None
) -> Page:
    """Newest first."""
    customer = customer_name(customer)

    async def read(shard: Corridor, last: Json | None, count: int) -> list[Json]:
        sql = text(_LIST.format(after=_AFTER if last else ""))
        async with shard.database.connect() as connection:
            await require_customer(connection, customer)
            rows = await connection.execute(sql, (last or {}) | {"customer": customer, "count": count})
        return [_describe(app, each) for each in rows]

    only = await app.shards.of_customer(customer)
    return await paged(app, read, key={"created_at": Time, "id": Uuid}, limit=limit, cursor=cursor, only=only)


async def destination_of(app: Corridor, recipient_id: str, *, customer: str, route: str, key: str) -> Json:
    """The `name`, `account` and `bank_code` for a payout to a saved recipient."""
    recipient_id, customer = typed_id(recipient_id, "a recipient's id"), customer_name(customer)
    found = await (await app.shards.of_customer(customer)).lookups.ask(_SEALED, recipient_id)
    if found and found[0] == customer:
        if found[1] != route:
            raise CorridorError(f"the recipient was saved for the route {found[1]}")
        return dict(orjson.loads(app.seal.open(recipient_id, found[2])))
    # A repeat gets the first answer, even if its recipient has been deleted since.
    first = await payout_under(app, customer, key)
    if first and _id_of(app, route, first.details.recipient) == recipient_id:
        return _destination(first.details.recipient)
    raise NotFound(f"{customer} has no recipient {recipient_id}", code="unknown_recipient")


async def _one(app: Corridor, recipient_id: str, sql: str) -> Json:
    wanted = typed_id(recipient_id, "a recipient's id")
    if shard := await app.shards.having(_HAS, id=wanted):
        async with shard.database.begin() as connection:
            if row := (await connection.execute(text(sql), {"id": wanted})).one_or_none():
                return _describe(app, row)
    raise NotFound(f"there is no recipient {wanted}")


def _id_of(app: Corridor, route: str, recipient: Recipient) -> str:
    return str(app.identities.saga_id(f"recipient {recipient.id} by {route!a}"))


def _destination(recipient: Recipient) -> Json:
    return {"name": recipient.name, "account": recipient.account, "bank_code": recipient.bank_code}


def _describe(app: Corridor, row: Any) -> Json:
    destination = orjson.loads(app.seal.open(row.id, row.details))
    shown = {"id": row.id, "customer": row.customer, "route": row.route, "created_at": row.created_at}
    return shown | dict(destination, account=masked(destination["account"]))
