"""SEP-12: making recipients and senders known to the anchor, one record for each."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import Field
from yarl import URL

from anchors.cached import INFO_SECONDS
from anchors.fields import Details
from anchors.interface import NotReady, Refused, Sender
from anchors.sep10 import Login, Member
from anchors.transport import Reply
from anchors.uploads import is_file, multipart
from anchors.values import Asked, Form, Id, Model, Prose

LEAST_FIELDS = ("first_name", "last_name")  # Asked of the caller if the anchor names none.
_MOST_RECORDS = 10_000
_MOST_ROUNDS = 4  # An answer can bring a new question.
_CODE = "_verification"
# These say whose record is written, so no field may bear their names.
_RESERVED = ("id", "account", "memo", "memo_type", "type", "transaction_id")

# Given an anchor's name, its id for a record, and a recipient's id: the recipient that first had that record.
ClaimRecord = Callable[[str, str, int], Awaitable[int]]


def sender_memo(sender: Sender | None) -> int:
    """A recipient's memo is its id, and a sender may have the same id."""
    digest = hashlib.sha256(f"sender {sender.id if sender else None}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


@dataclass(frozen=True)
class Party:
    memo: int  # Without one, everybody would be the one record of our login account.
    type: str
    details: Details
    member: Member | None = None  # In SEP-6, each person has a login.
    order_id: str | None = None  # What is asked can depend on the order.
    demanded: Collection[str] = ()  # Fields that the anchor asked for outside SEP-12.


class _Customer(Model):
    id: Id | None = None
    status: str = "NEEDS_INFO"
    message: Prose = "no reason given"
    fields: Form = Field(default_factory=dict)
    provided_fields: Form = Field(default_factory=dict)

    def required(self) -> set[str]:
        return {name for name, asked in self.fields.items() if not asked.optional}

    def with_status(self, status: str) -> set[str]:
        return {name for name, each in (self.fields | self.provided_fields).items() if each.status == status}

    def codes(self) -> set[str]:
        return {name + _CODE for name in self.with_status("VERIFICATION_REQUIRED")}


class _Stored(Model):
    id: Id | None = None


@dataclass
class _Record:
    """What this process remembers of one person. Losing it costs only requests."""

    id: str | None = None
    claimed: str | None = None
    accepted_until: float = 0
    sent: dict[str, int] = field(default_factory=dict)  # Each value's hash.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Customers:
    def __init__(self, login: Login, name: str, claim_record: ClaimRecord | None = None) -> None:
        self._login = login
        self._name = name
        self._record = lru_cache(_MOST_RECORDS)(lambda memo, kind, member: _Record())
        self._memos_with_id = lru_cache(_MOST_RECORDS)(lambda customer_id: list[int]())
        self._claim_record = claim_record or self._claim_in_memory
        self._takes_only_post = False
        self._unknown_types: set[str] = set()

    async def register(self, party: Party) -> str | None:
        """Return the anchor's id for the person, if it gives one, once it has accepted them."""
        record = self._record(party.memo, party.type, party.member)
        async with record.turn:
            if party.order_id or party.demanded or record.accepted_until <= time.monotonic():
                record.accepted_until = 0
                await self._satisfy(party, record)
                await self._check_unshared(party, record, record.id)
                record.accepted_until = time.monotonic() + INFO_SECONDS
            return record.id

    def doubt(self, party: Party) -> None:
        """An acceptance can be withdrawn: ask next time."""
        self._record(party.memo, party.type, party.member).accepted_until = 0

    async def outstanding(self, party: Party) -> set[str] | None:
        """The fields that are required of the person; None if the anchor has no question about them."""
        reply = await self._ask(party, None)
        if reply.status == 400 or reply.unsupported:
            return None
        customer = reply.read(_Customer)
        return None if customer.status == "ACCEPTED" else customer.required()

    async def _check_unshared(self, party: Party, record: _Record, customer_id: str | None) -> None:
        """An anchor that ignores memos would pay every recipient's money to the first."""
        if customer_id and customer_id != record.claimed and party.details.whose == "recipient":
            if await self._claim_record(self._name, customer_id, party.memo) != party.memo:
                raise Refused(f"{self._name} answered with the record of another recipient")
            record.claimed = customer_id

    async def _claim_in_memory(self, anchor: str, customer_id: str, memo: int) -> int:
        memos = self._memos_with_id(customer_id)
        memos[:] = memos or [memo]
        return memos[0]

    async def _satisfy(self, party: Party, record: _Record) -> None:
        details = party.details
        # Look first: writing to a record that is under review can start the review again.
        customer = await self._look_up(party, record) or _Customer()
        await self._check_unshared(party, record, customer.id)  # Before a write redirects another's orders.
        if customer.id is None:
            record.id, record.sent = None, {}
        if party.demanded and customer.status in ("ACCEPTED", "NEEDS_INFO"):
            customer.status = "NEEDS_INFO"
            customer.fields = dict.fromkeys(party.demanded, Asked()) | customer.fields
            if missing := set(party.demanded) - _offer(details, customer).keys():
                raise details.lacking(missing | _unmet(details, customer))
        for turn in range(_MOST_ROUNDS):
            if customer.status != "NEEDS_INFO":
                break
            offer = _offer(details, customer)
            # A number that is sent again beside its code could get a new code.
            offer = {name: value for name, value in offer.items() if name + _CODE not in offer}
            news = any(record.sent.get(name) != hash(value) for name, value in offer.items())
            asked_anew = offer.keys() & customer.required() - customer.with_status("REJECTED")
            if not (news or (asked_anew and turn == 0)):
                break
            await self._store(party, record, customer, offer)
            # An anchor that cannot be asked has said all it will by taking the record.
            customer = await self._look_up(party, record) or _Customer(status="ACCEPTED")
            if codes := {name: offer[name] for name in customer.codes() & offer.keys()}:
                await self._verify_the_old_way(party, record, codes)
                customer = await self._look_up(party, record) or customer

        if customer.status == "REJECTED":
            raise Refused(f"{self._name} rejected the {details.whose}: {customer.message}")
        # A field that is still asked for after it was sent was not good enough.
        if customer.status == "NEEDS_INFO" and (names := _unmet(details, customer) or customer.required()):
            raise details.lacking(names)
        if customer.status == "NEEDS_INFO" and not details.usual:
            raise details.lacking(LEAST_FIELDS)
        if customer.status != "ACCEPTED":
            raise NotReady(f"{self._name} is still checking the {details.whose}")

    async def _look_up(self, party: Party, record: _Record) -> _Customer | None:
        reply = await self._ask(party, record.id)
        if reply.unsupported:
            return None
        customer = reply.read(_Customer)
        record.id = customer.id or record.id
        return customer

    async def _ask(self, party: Party, known_id: str | None) -> Reply:
        async def get(who: dict[str, str]) -> Reply:
            return await self._send(party, "GET", params=who)

        who = self._who(party, known_id)
        reply = await get(who)
        # SEP-6 does not publish its types, so ours is a guess. An anchor may need none.
        if party.member and reply.status == 400 and "type" in who:
            del who["type"]
            untyped = await get(who)
            if untyped.status == 200:
                self._unknown_types.add(party.type)
                return untyped
        return reply

    async def _store(self, party: Party, record: _Record, customer: _Customer, offer: dict[str, str]) -> None:
        reply = await self._write(party, self._who(party, record.id) | offer)
        sent = {name: hash(value) for name, value in offer.items()}
        # A wrong code, or too little at once: both are for the caller to put right.
        if reply.status == 400 and (unmet := _unmet(party.details, customer)):
            record.sent |= sent if customer.codes() else {}
            raise party.details.lacking(unmet)
        record.id = reply.read(_Stored).id or record.id
        record.sent |= sent

    async def _write(self, party: Party, fields: dict[str, str]) -> Reply:
        files = any(map(is_file, fields.values()))
        if not self._takes_only_post:
            body: dict[str, Any] = {"data": multipart(fields)} if files else {"json": fields}
            if not (reply := await self._send(party, "PUT", **body)).unsupported:
                return reply
        # Cowrie's guide shows a multipart POST that names our account. Another such anchor may want JSON.
        account = {} if "id" in fields or party.member else {"account": self._login.identity.account}
        reply = await self._send(party, "POST", data=multipart(account | fields))
        if reply.status in (400, 415) and not files:
            reply = await self._send(party, "POST", json=account | fields)
        self._takes_only_post = reply.status < 300
        return reply

    async def _verify_the_old_way(self, party: Party, record: _Record, codes: dict[str, str]) -> None:
        """Polaris takes codes only at the deprecated endpoint. The next look-up tells how it went."""
        await self._send(party, "PUT", "verification", json={"id": record.id} | codes)

    def _who(self, party: Party, known_id: str | None) -> dict[str, str]:
        # Polaris refuses an id beside a memo, and the Anchor Platform wants a token's memo repeated.
        who = {"memo": str(party.memo), "memo_type": "id"}
        if party.member and party.member.muxed:
            who = {}
        elif known_id and not party.member:
            who = {"id": known_id}
        if party.type not in self._unknown_types:
            who["type"] = party.type
        return who | ({"transaction_id": party.order_id} if party.order_id else {})

    async def _send(self, party: Party, method: str, *path: str, **request: Any) -> Reply:
        url = (await self._server()).joinpath("customer", *path)
        return await self._login.send(
            f"the {party.details.whose}", method, url, member=party.member, **request
        )

    async def _server(self) -> URL:
        endpoints = await self._login.endpoints()
        if server := endpoints.customers or endpoints.transfers:
            return server
        raise Refused(f"the stellar.toml of {self._name} has no KYC_SERVER")


def _offer(details: Details, customer: _Customer) -> dict[str, str]:
    """Files and one-time codes are sent only while they are asked for."""
    usual = {name: value for name, value in details.usual.items() if not is_file(value)}
    offer = {name: value for name, value in usual.items() if not name.endswith(_CODE)}
    offer |= details.answers([*customer.fields, *customer.with_status("REJECTED"), *customer.codes()])
    form = customer.provided_fields | customer.fields
    files = {name for name, asked in form.items() if asked.type == "binary"}
    return {
        name: value
        for name, value in offer.items()
        if name not in _RESERVED and (name not in files or is_file(value))
    }


def _unmet(details: Details, customer: _Customer) -> set[str]:
    lacking = customer.required() - _offer(details, customer).keys()
    return lacking | customer.with_status("REJECTED") | customer.codes()
