"""What the database knows of a movement, and the fenced writes that change it."""

import sys
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy.ext.asyncio import AsyncEngine

from bridge.envelopes import Envelope, Slot
from bridge.errors import NotYet
from bridge.history import claim_payment
from bridge.movement import Movement
from ledger import Account, Kind
from ledger.batching import Batcher, Write, query

_READ = """
    select json_agg(json_build_array(
        (select quiet_until is not null from stellar_history),
        m.status, m.held_back, c.account, c.sequence + 1, c.surveyed,
        (
            select json_agg(json_build_array(e.hash, e.pays, e.max_time, e.xdr) order by e.id)
            from envelopes e
            where e.movement = m.key and (e.channel, e.sequence) = (c.account, c.sequence + 1)
        ),
        (
            select json_agg(json_build_array(
                p.id, p.successful, p.transaction, p.closed_at,
                p.transaction_source, p.transaction_sequence, p.claim, p.claimed_by,
                p.type, p.receiver, p.receiver_id, p.asset, p.amount, p.memo
            ) order by p.operation)
            from stellar_payments p where p.tag = w.asked ->> 2 and p.sender = w.asked ->> 1
        )
    ) order by w.position)::text
    from jsonb_array_elements(%s) with ordinality w (asked, position)
    left join movements m on m.key = w.asked ->> 0
    left join channels c on c.movement = m.key
"""
_OUTSTANDING = """
    select json_agg((coalesce((
        select balance from ledger_accounts where (kind, asset, owner) = ('anchor', w ->> 1, w ->> 2)
    ), 0) + coalesce((
        select sum(m.amount) from channels c join movements m on m.key = c.movement
        where (m.asset, m.anchor) = (w ->> 1, w ->> 2)
    ), 0))::text order by position)::text
    from jsonb_array_elements(%s) with ordinality asked (w, position)
"""
# Statements run in the order of their text, so channels are given back before they are taken.
_CLOSE = "select bridge_close_slots(%s)"
_TAKE = "select bridge_take_slots(%s)"
_STORE_ENVELOPE = """
    insert into envelopes (hash, movement, channel, sequence, pays, max_time, xdr)
    select hash, movement, channel, sequence, pays, max_time, xdr
    from jsonb_populate_recordset(null::envelopes, %s) on conflict do nothing
"""
_RAN_DRY = (
    "update channels c set xlm = 0 from jsonb_to_recordset(%s) d (account text) where c.account = d.account"
)


class Content(NamedTuple):
    type: str
    receiver: str
    receiver_id: str | None
    asset: str
    amount: int | None
    memo: str


class Sighting(NamedTuple):
    """A payment on the network that bears a movement's tag."""

    id: str
    successful: bool
    transaction: str
    at: datetime
    slot: Slot
    claim: str | None
    claimed_by: str | None
    content: Content

    @property
    def booked_as_outside(self) -> bool:
        return self.claim == "outside"


@dataclass(frozen=True)
class Standing:
    quiet: bool
    status: str | None
    held_back: str | None
    slot: Slot | None
    surveyed: int  # How far the slot's channel was caught up after a restore.
    envelopes: list[Envelope]  # For the present slot, oldest first.
    sightings: list[Sighting]

    @property
    def moved(self) -> list[Sighting]:
        return [each for each in self.sightings if each.successful]

    def require_not_quiet(self) -> None:
        if self.quiet:
            waiting_for = "envelopes from before a restore or a restart of the database to expire"
            raise NotYet(waiting_for, seconds=2, under_way=self.slot is not None)


class Slots:
    def __init__(self, database: AsyncEngine) -> None:
        self._database = database.execution_options(isolation_level="AUTOCOMMIT")
        self._reads = Batcher(self._read_all)
        self._sums = Batcher(self._sum_all, most=sys.maxsize)

    async def close(self) -> None:
        await self._reads.close()
        await self._sums.close()

    async def outstanding(self, anchor: Account) -> int:
        """What an anchor has of ours, and what is on its way there."""
        return await self._sums.submit(anchor)

    async def read(self, key: str | None, sender: str, tag: str) -> Standing:
        return await self._reads.submit((key, sender, tag))

    async def count_channels(self) -> int:
        async with self._database.connect() as connection:
            return int(await query(connection, "select count(*)::text from channels where status = 'active'"))

    async def _sum_all(self, asked: list[Account]) -> list[int]:
        anchors = list(set(asked))
        async with self._database.connect() as connection:
            sums = await query(connection, _OUTSTANDING, [tuple(each) for each in anchors])
        found = dict(zip(anchors, map(int, sums), strict=True))
        return [found[each] for each in asked]

    async def _read_all(self, asked: list[tuple[str | None, str, str]]) -> list[Standing]:
        async with self._database.connect() as connection:
            rows = await query(connection, _READ, asked)
        return [
            Standing(
                quiet,
                status,
                held_back,
                Slot(channel, sequence) if channel else None,
                surveyed or 0,
                [Envelope(*each) for each in envelopes or ()],
                [_sighting(*each) for each in sightings or ()],
            )
            for quiet, status, held_back, channel, sequence, surveyed, envelopes, sightings in rows
        ]


def take_slot(movement: Movement) -> Write:
    """Asks for a slot. Read the movement's standing afterwards to learn whether it got one."""
    return Write(_TAKE, _row(movement) | {"urgent": movement.urgent, "cap": movement.cap})


def close_slot(
    movement: Movement,
    status: Literal["open", "landed", "cancelled"],
    *,
    spent: int | None = None,
    landed: Sighting | None = None,
) -> Write:
    """Only for a slot that has no envelope, or whose sequence number is proven `spent`."""
    evidence = {}
    if landed:
        claim = claim_payment(
            landed.id, movement.amount, landed.claim, "movement" if movement.debit else "top_up", movement.key
        )
        evidence = {"transaction": landed.transaction, "payment": claim.row}
    return Write(_CLOSE, _row(movement) | evidence | {"status": status, "spent": spent})


def store_envelope(movement: Movement, slot: Slot, envelope: Envelope) -> Write:
    place = {"movement": movement.key, "channel": slot.account, "sequence": slot.sequence}
    return Write(_STORE_ENVELOPE, envelope._asdict() | place)


def ran_dry(slot: Slot) -> Write:
    """Has the channel looked at, and topped up, on the next round of upkeep."""
    return Write(_RAN_DRY, {"account": slot.account})


def _row(movement: Movement) -> dict[str, Any]:
    return {
        "key": movement.key,
        "reference": movement.reference,
        "kind": movement.kind,
        "source_kind": movement.source.kind,
        "anchor": movement.debit.owner if movement.debit and movement.debit.kind is Kind.ANCHOR else None,
        "destination": movement.destination,
        "asset": movement.source.asset,
        "amount": movement.amount,
        "memo": movement.memo,
        "tag": movement.tag,
    }


def _sighting(
    payment_id: str,
    successful: bool,
    transaction: str,
    at: str,
    source: str,
    sequence: int,
    claim: str | None,
    claimed_by: str | None,
    *content: Any,
) -> Sighting:
    slot = Slot(source, sequence)
    when = datetime.fromisoformat(at)
    return Sighting(payment_id, successful, transaction, when, slot, claim, claimed_by, Content(*content))
