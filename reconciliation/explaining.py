"""Why a line has no partner, and what to do about it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from bridge.bookkeeping import Bookkeeper
from bridge.movement import Memo, source_tag
from ledger import XLM, Asset, Kind, format_amount
from reconciliation.findings import NETWORK, BreakKind, Finding, ItemKind
from reconciliation.lines import OFFERED, Line, lines_with
from reconciliation.matching import Pairing

_FOLLOWER = """
    select ledger, quiet_until is not null as quiet,
           (select json_object_agg(account, movement is not null) from channels) as channels
    from stellar_history
"""
_MOVEMENTS = "select m.* from unnest(cast(:names as text[])) name join movements m on m.{column} = name"

_BOOK = "Find out who made it, then book it: `corridor break resolve ID --book`."
_RUN_WORKER = "Start a worker, or see what it waits for: `corridor doctor`."
_CHECK_ENTRY = "Run `corridor ledger verify`, and find out what made the entry. Pause sending until you know."
_TRANSFERS = {
    "account_debited": "a clawback, or a claimable balance that was created",
    "account_credited": "a claimable balance that was claimed",
    "trade": "a trade",
}


@dataclass(frozen=True)
class Limits:
    in_flight: timedelta
    dust: int


class Explained(NamedTuple):
    finding: Finding
    lines: Sequence[Line]  # Those that make the books differ from the network.


def stray(name: str, asset: str, amount: int, at: datetime, sender: str, dust: int) -> Finding:
    """Money that has come in and names nobody, whether or not it has reached suspense yet."""
    return Finding(
        kind=ItemKind.DUST if amount < dust else BreakKind.UNCLAIMED_DEPOSIT,
        subject=name,
        since=at,
        asset=asset,
        amount=amount,
        transaction=name[:64],
        cause=f"It came from {sender or 'a contract'}, and names no customer.",
        action="Assign it with `corridor break resolve ID --customer NAME`, "
        "or send it back with `corridor treasury return`.",
    )


@dataclass(frozen=True)
class Explainer:
    """What the workers were doing at the instant that the books were read."""

    bookkeeper: Bookkeeper
    limits: Limits
    now: datetime  # On the network's clock.
    sealed_through: int  # A later entry was booked during this run, and may be of a later ledger.
    followed_through: int
    quiet: bool
    channels: Mapping[str, bool]  # Whether each is in use.
    movements: Mapping[str, Sequence[Any]]  # By tag, and by memo.
    namesakes: Mapping[str, Sequence[Line]]  # By tag.

    @classmethod
    async def read(
        cls,
        connection: AsyncConnection,
        pairings: Collection[Pairing],
        bookkeeper: Bookkeeper,
        limits: Limits,
        now: datetime,
        sealed_through: int,
    ) -> Self:
        loose = [line for each in pairings for line in each.only_on_network]
        tags = {line.tag for line in loose} | {line.tag for each in pairings for line, _ in each.same}
        ids = {source_tag(line.to_id) for line in loose if line.to_id}
        memos = {line.memo for line in loose if line.amount > 0 and line.memo != "none"}
        movements, namesakes = defaultdict(list), defaultdict(list)
        for column, names in (("tag", tags | ids), ("memo", memos - tags)):
            sql = text(_MOVEMENTS.format(column=column))
            for row in await connection.execute(sql, {"names": list(names - {None})}):
                movements[getattr(row, column)].append(row)
        for line in await lines_with(connection, "tag", [each for each in tags if each]):
            namesakes[str(line.tag)].append(line)
        ledger, quiet, channels = (await connection.execute(text(_FOLLOWER))).one()
        return cls(
            bookkeeper, limits, now, sealed_through, ledger, quiet, channels or {}, movements, namesakes
        )

    def explain(self, pairing: Pairing) -> list[Explained]:
        """A payment between two of our accounts has two lines on each side, and is one finding."""
        by_subject: dict[str, Explained] = {}
        for each in sorted(self._each(pairing), key=lambda it: all(line.amount > 0 for line in it.lines)):
            first = by_subject.get(each.finding.subject)
            by_subject[each.finding.subject] = (
                first._replace(lines=[*first.lines, *each.lines]) if first else each
            )
        return [
            Explained(replace(finding, fingerprint=_fingerprint(lines)), lines)
            for finding, lines in by_subject.values()
        ]

    def _each(self, pairing: Pairing) -> Iterator[Explained]:
        for booked, _ in pairing.same:
            first = next((each for each in self._namesakes(booked) if each.is_booked), booked)
            if first != booked:
                cause = f"Its reference was paid and booked twice: first in transaction {first.transaction}."
                action = "Pause sending, and ask the receiver for the money back."
                yield Explained(_about(booked, BreakKind.DUPLICATE, cause, action), [])
        for booked, seen in pairing.different:
            yield Explained(_difference(booked, seen), [booked, seen])
        for booked in pairing.only_booked:
            yield Explained(self._only_booked(booked, pairing), [booked])
        for seen in pairing.only_on_network:
            yield Explained(self._only_on_network(seen, pairing), [seen])

    def _only_booked(self, line: Line, pairing: Pairing) -> Finding:
        for other, _ in pairing.same:
            if (other.purse, other.amount) == (line.purse, line.amount):
                cause = f"Entries {other.position} and {line.position} both book this one payment."
                return _about(line, BreakKind.DUPLICATE, cause, _CHECK_ENTRY)
        if line.position > self.sealed_through:
            return _about(line, ItemKind.IN_FLIGHT, "It was booked while the network was being read.")
        lacks = "the network shows no such payment" if line.hash else "it names no transaction"
        cause = f"Entry {line.position} ({line.type}) moves money {_way(line)}, and {lacks}."
        return _about(line, BreakKind.MISSING_ON_NETWORK, cause, _CHECK_ENTRY)

    def _only_on_network(self, line: Line, pairing: Pairing) -> Finding:
        party, ours = line.party or "", self.bookkeeper.accounts.keys() | self.channels.keys()
        if line.type == OFFERED:
            offer = _about(line, ItemKind.CLAIMABLE, f"It was set aside for the {line.account} to claim.")
            return replace(offer, amount=int(line.memo or 0))
        from_outside = line.amount > 0 and party not in ours
        if line.asset not in (XLM, *self.bookkeeper.assets) and (from_outside or not party):
            return _about(line, ItemKind.FOREIGN_ASSET, f"Corridor does not deal in {line.asset}.")
        if twin := self._paid_before(line):
            cause = f"Its reference was also paid by payment {twin.name}."
            action = f"Ask the receiver for the money back. {_BOOK}"
            return self._with_reference(line, _about(line, BreakKind.DUPLICATE, cause, action))
        is_deposit = from_outside and line.account != Kind.CHANNELS and line.party is not None
        unread = line.ledger > self.followed_through
        if is_deposit and unread and not self._is_addressed(line):
            found = stray(line.name, line.asset, line.amount, line.at, party, self.limits.dust)
            return replace(found, source=NETWORK)
        if from_outside and line.amount < self.limits.dust and not (is_deposit and line.customer):
            return _about(line, ItemKind.DUST, f"A stranger sent it to the {line.account}.")
        if (unread and (is_deposit or self._is_upkeep(line, ours))) or self._is_pursued(line, pairing):
            if self.now - line.at <= self.limits.in_flight:
                found = _about(line, ItemKind.IN_FLIGHT, "It has landed, and a worker is yet to book it.")
            else:
                found = _about(line, BreakKind.MISSING_IN_BOOKS, "No worker has booked it.", _RUN_WORKER)
        else:
            found = _about(line, BreakKind.MISSING_IN_BOOKS, self._why_unbooked(line, is_deposit), _BOOK)
        return self._with_reference(line, found)

    def _why_unbooked(self, line: Line, is_deposit: bool) -> str:
        if line.is_fee:
            return (
                f"The {line.account} paid the {line.type}, for a transaction that Corridor has no record of."
            )
        if is_deposit:
            return f"It came from {line.party}, and the follower went past it without booking it."
        if line.party is None:
            return f"Money moved {_way(line)} by {_TRANSFERS.get(line.type, 'a liquidity pool')}."
        if line.amount > 0:
            return f"{line.party} sent it to the {line.account}, where Corridor expects none."
        if line.tag in self.movements:
            return f"It went to {line.party} under a movement's reference, but is not that movement."
        return (
            f"A {line.type} went to {line.party}, and no movement made it: "
            "the key was used outside Corridor, or a restored database has forgotten it."
        )

    def _namesakes(self, line: Line) -> list[Line]:
        return [each for each in self.namesakes.get(line.tag or "", ()) if each.account == line.account]

    def _paid_before(self, line: Line) -> Line | None:
        """Of several payments under one reference, the real one is the booked one, or else the first."""
        alike = self._namesakes(line)
        booked = {each.transaction for each in alike if each.is_booked}
        for each in alike:
            if not each.is_booked and each != line:
                earlier = each.position < line.position and each.amount == line.amount
                if earlier or each.transaction in booked:
                    return each
        return None

    def _is_addressed(self, line: Line) -> bool:
        """Whether it names a customer or the company, or comes back from where a movement went."""
        named = [
            *self.movements.get(line.memo or "", ()),
            *self.movements.get(source_tag(line.to_id or ""), ()),
        ]
        return bool(line.customer or named)

    def _is_upkeep(self, line: Line, ours: Collection[str]) -> bool:
        """A fee, or XLM on its way to or from a channel. The follower books these."""
        if line.type == "create_account" and line.memo:
            return Memo(line.memo).written.startswith(f"{self.bookkeeper.company_id} ")
        touches_channel = line.account == Kind.CHANNELS or line.party in self.channels
        return line.is_fee or (line.asset == XLM and touches_channel and line.party in ours)

    def _is_pursued(self, line: Line, pairing: Pairing) -> bool:
        """Whether an open movement accounts for it. Movements are committed before they are submitted."""
        if line.is_fee:
            return line.account == Kind.CHANNELS and (
                self.quiet or self.channels.get(line.party or "", False)
            )
        return any(
            (it.status, it.source_kind, it.asset, -it.amount, it.destination, it.memo)
            == ("open", paid.account, paid.asset, paid.amount, paid.party, paid.memo)
            for paid in pairing.only_on_network
            if paid.name == line.name
            for it in self.movements.get(paid.tag or "", ())
        )

    def _with_reference(self, line: Line, finding: Finding) -> Finding:
        named = self.movements.get(line.tag or "")
        return replace(finding, reference=named[0].reference) if named else finding


def _fingerprint(lines: Sequence[Line]) -> str:
    def said(line: Line) -> str:
        side = "booked" if line.is_booked else "seen"
        return f"{side} {format_amount(abs(line.amount))} {Asset(line.asset).code} {_way(line)}"

    return ", ".join(sorted(map(said, lines)))


def _difference(booked: Line, seen: Line) -> Finding:
    def said(line: Line) -> str:
        return f"{format_amount(abs(line.amount))} {Asset(line.asset).code}"

    amount = abs(booked.amount)
    if booked.asset != seen.asset:
        kind, ours, theirs = BreakKind.WRONG_ASSET, booked.asset, seen.asset
    elif booked.amount != seen.amount:
        kind, ours, theirs = BreakKind.WRONG_AMOUNT, said(booked), said(seen)
        amount = abs(booked.amount - seen.amount)
    elif booked.tag:
        kind = BreakKind.WRONG_PARTY
        ours, theirs = (f"to {it.party} with memo {it.memo} as {it.tag}" for it in (booked, seen))
    else:
        kind, ours, theirs = (
            BreakKind.WRONG_PARTY,
            f"for {booked.customer}",
            f"for {seen.customer or 'nobody'}",
        )
    cause = f"Entry {booked.position} ({booked.type}) says {ours}, and the network says {theirs}."
    return replace(_about(booked, kind, cause, _CHECK_ENTRY), amount=amount)


def _about(line: Line, kind: BreakKind | ItemKind, cause: str, action: str = "") -> Finding:
    return Finding(
        kind=kind,
        subject=f"entry {line.position}" if line.is_booked else line.name,
        source=NETWORK,
        since=line.at,
        asset=line.asset,
        amount=abs(line.amount),
        transaction=line.hash,
        reference=line.reference,
        cause=cause,
        action=action,
    )


def _way(line: Line) -> str:
    return f"{'into' if line.amount > 0 else 'out of'} the {line.account}"
