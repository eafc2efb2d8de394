"""What a payout says about people. It is kept sealed, and out of the saga's journal."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import orjson
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncEngine

from anchors import Recipient, Sender
from corridor.errors import CorridorError, NotFound
from corridor.payouts.sealing import CannotOpen, Seal
from corridor.text import one_line, typed_id
from ledger.batching import Batcher, query

if TYPE_CHECKING:
    from corridor.app import Corridor

MOST_FIELDS = 50
MOST_FILE_TEXT = 20_000_000
_LONGEST_TEXT = 1000
_FILE = re.compile(r"data:[a-z]+/[a-zA-Z0-9.+-]+;base64,[A-Za-z0-9+/=]+")

_READ = """
    select json_object_agg(id, details)::text
    from jsonb_array_elements_text(%s) wanted join payouts on id = wanted::uuid
"""
_LOCK_ONE = "select details, outcome from payouts where id = cast(:id as uuid) for no key update"
_LOCK_NEXT = """
    select p.id::text, details from payouts p where p.id > cast(:after as uuid)
    order by p.id limit 500 for no key update
"""
_STORE = """
    update payouts p set details = n.details
    from jsonb_to_recordset(%s) n (id uuid, details text) where p.id = n.id
"""


@dataclass(frozen=True)
class Details:
    recipient: Recipient
    sender: Sender  # Without a name, it is the customer.
    transaction: Mapping[str, str] = field(repr=False)
    metadata: Mapping[str, str] = field(repr=False)

    def redact(self, said: str) -> str:
        """An anchor's words may quote these, and would be stored unsealed."""
        people = self.recipient, self.sender
        values = [self.recipient.account, *(each.name for each in people), *self.transaction.values()]
        values += [value for each in people for value in each.fields.values()]
        telling = sorted((each for each in values if 3 < len(each) <= _LONGEST_TEXT), key=len, reverse=True)
        patterns = [f"(?i:{re.escape(each)})" for each in telling]
        # A name's parts too, but only as names are written: in small letters, many are ordinary words.
        parts = [part for each in people for part in each.name.split() if len(part) > 2]
        patterns += [
            rf"\b{re.escape(form)}\b" for part in parts for form in (part, part.upper(), part.title())
        ]
        return re.sub("|".join(patterns) or "(?!)", "***", said)


class DetailsStore:
    def __init__(self, database: AsyncEngine, seal: Seal) -> None:
        self.seal = seal
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._reads = Batcher(self._read_all)
        self.close = self._reads.close

    async def of(self, payout_id: str) -> Details:
        return self.opened(payout_id, await self._reads.submit(payout_id))

    def sealed(self, payout_id: str, details: Details) -> str:
        return self.seal.close(payout_id, orjson.dumps(details))

    def opened(self, payout_id: str, stored: str) -> Details:
        values = orjson.loads(self.seal.open(payout_id, stored))
        return Details(
            **values | {"recipient": Recipient(**values["recipient"]), "sender": Sender(**values["sender"])}
        )

    async def _read_all(self, payout_ids: list[str]) -> list[str]:
        async with self._database.connect() as connection:
            found = await query(connection, _READ, payout_ids)
        return [found[each] for each in payout_ids]


def typed_fields(typed: Mapping[str, str], whose: str, *, with_files: bool = True) -> dict[str, str]:
    if len(typed) > MOST_FIELDS:
        raise CorridorError(f"{whose} can have at most {MOST_FIELDS} fields")
    if not all(re.fullmatch(r"[\w.-]{1,64}", name) for name in typed):
        raise CorridorError(f"a field of {whose} must be named with up to 64 letters, digits and . _ -")
    files = {
        name: value
        for name, value in typed.items()
        if with_files and _FILE.fullmatch(value[: MOST_FILE_TEXT + 1])
    }
    if sum(map(len, files.values())) > MOST_FILE_TEXT:
        raise CorridorError(f"the files of {whose} can take up at most {MOST_FILE_TEXT} characters in base64")
    return {
        name: files.get(name) or one_line(typed[name], f"the field {name} of {whose}", most=_LONGEST_TEXT)
        for name in sorted(typed)
    }


async def supply_details(
    app: "Corridor",
    payout_id: str,
    *,
    recipient: Mapping[str, str] | None = None,
    sender: Mapping[str, str] | None = None,
    transaction: Mapping[str, str] | None = None,
) -> None:
    """Add or correct what an anchor asks for, by its SEP-9 names. Where the money goes cannot be changed."""
    payout_id = typed_id(payout_id, "a payout id")
    if not (recipient or sender or transaction):
        raise CorridorError("no field was given")
    async with app.database.begin() as connection:
        row = (await connection.execute(text(_LOCK_ONE), {"id": payout_id})).one_or_none()
        if row is None:
            raise NotFound(f"there is no payout {payout_id}")
        if row.outcome != "pending":
            raise CorridorError(f"the payout is already {row.outcome}")
        had = app.details.opened(payout_id, row.details)
        details = replace(
            had,
            recipient=replace(had.recipient, fields=_with(had.recipient.fields, recipient, "the recipient")),
            sender=replace(had.sender, fields=_with(had.sender.fields, sender, "the sender")),
            transaction=_with(had.transaction, transaction, "the transaction"),
        )
        await query(
            connection, _STORE, [{"id": payout_id, "details": app.details.sealed(payout_id, details)}]
        )
    await app.engine.signal(payout_id)


async def rekey(app: "Corridor") -> dict[str, Any]:
    """Seal every payout's details under the present key. It can run beside workers, and be run again."""
    seal, after, resealed = app.details.seal, "0" * 32, 0
    unreadable: list[str] = []
    while True:
        async with app.database.begin() as connection:
            rows = (await connection.execute(text(_LOCK_NEXT), {"after": after})).all()
            if not rows:
                return {"resealed": resealed, "unreadable": unreadable}
            changed = []
            for after, stored in rows:
                try:
                    if not stored.startswith(seal.key_id):
                        changed.append({"id": after, "details": seal.close(after, seal.open(after, stored))})
                except CannotOpen:
                    unreadable.append(after)
            await query(connection, _STORE, changed)
            resealed += len(changed)


def _with(had: Mapping[str, str], more: Mapping[str, str] | None, whose: str) -> dict[str, str]:
    return typed_fields({**had, **(more or {})}, whose)
