"""What each payment in the feed is, and what it books. Our own movements are booked by whoever made them."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from bridge.movement import Memo
from bridge.records import Payment, TransactionRecord
from ledger import XLM, Account, Asset, Entry, Kind, post
from ledger.accounts import due_from
from ledger.batching import query

# Given deposit ids, the customers that they belong to.
Owners = Callable[[AsyncConnection, Collection[str]], Awaitable[Mapping[str, str]]]

_CHANNELS = "select json_agg(account)::text from jsonb_array_elements_text(%s) a join channels on account = a"
_FUNDING_MEMOS = """
    select json_agg(distinct memo)::text from jsonb_array_elements_text(%s) m
    join movements on memo = m where kind = 'funding'
"""
_SHARDS = """
    select json_object_agg(account, shard)::text
    from jsonb_array_elements_text(%s) a join other_treasuries on account = a
"""
_ADMIT = """
    update stellar_payments set claim = 'suspense'
    where claim = 'foreign' and asset = any(cast(:assets as text[]))
    returning id, transaction, receiver, asset, amount, closed_at
"""
_OPEN_CHANNELS = """
    insert into channels (account, number, sequence, xlm, xlm_sequence)
    select account, number, sequence, xlm, sequence from jsonb_populate_recordset(null::channels, %s)
    on conflict do nothing
"""
_CLOSE_CHANNELS = (
    "update channels set status = 'retired' from jsonb_array_elements_text(%s) a where account = a"
)


class Claim(NamedTuple):
    kind: str | None
    by: str | None = None
    entry: Entry | None = None


@dataclass(frozen=True)
class Bookkeeper:
    treasury: str
    escrow: str
    assets: Collection[Asset]  # Those that customers can hold.
    owners: Owners
    company_id: str  # Like a customer's deposit id, for the company's own money.

    @property
    def accounts(self) -> dict[str, Kind]:
        return {self.treasury: Kind.TREASURY, self.escrow: Kind.ESCROW}

    def channels_memo(self, first_number: int) -> Memo:
        """Marks a transaction that creates channels, so that a restored database learns of them too."""
        return Memo.of("text", f"{self.company_id} {first_number}")

    def names_the_company(self, payment: Payment) -> bool:
        return {payment.receiver_id, _memo_id(payment)} - {None} == {self.company_id}

    async def claim(
        self, connection: AsyncConnection, payments: Sequence[Payment]
    ) -> tuple[list[Claim], list[Entry]]:
        """One claim for each payment, and the entries for the fees that we paid for them."""
        await self._note_channels(connection, [each for each in payments if each.transaction.successful])
        parties = {
            party for each in payments for party in (each.sender, each.receiver, each.transaction.fee_payer)
        }
        channels = await query(connection, _CHANNELS, list(parties)) or []
        ours = self.accounts | dict.fromkeys(channels, Kind.CHANNELS)

        incoming = [each for each in payments if each.sender not in self.accounts]
        ids = {name for each in incoming for name in (each.receiver_id, _memo_id(each)) if name}
        owners = await self.owners(connection, ids) if ids else {}
        memos = [each.transaction.memo for each in incoming if _memo_id(each) in owners]
        funding_memos = set(await query(connection, _FUNDING_MEMOS, memos) or ()) if memos else set()

        topping_up = [each.sender for each in incoming if self.names_the_company(each)]
        shards = await query(connection, _SHARDS, topping_up) or {} if topping_up else {}

        claims = [
            self._claim(each, ours, self._owner(each, owners, funding_memos), shards.get(each.sender))
            for each in payments
        ]
        transactions = {each.transaction.hash: each.transaction for each in payments}.values()
        return claims, [
            fee_entry(each, ours[each.fee_payer]) for each in transactions if each.fee_payer in ours
        ]

    async def admit_foreign(self, connection: AsyncConnection) -> None:
        """Move into suspense what arrived in an asset before that was one of ours."""
        entries = [
            Entry(
                "deposit",
                key=f"payment:{payment_id}",
                reference=transaction,
                debit={Account(self.accounts[receiver], Asset(asset)): amount},
                credit={Account(Kind.SUSPENSE, Asset(asset)): amount},
                happened_at=at,
            )
            for payment_id, transaction, receiver, asset, amount, at in await connection.execute(
                text(_ADMIT), {"assets": list(map(str, self.assets))}
            )
        ]
        await post(connection, entries)

    async def _note_channels(self, connection: AsyncConnection, payments: Sequence[Payment]) -> None:
        opened = []
        for each in payments:
            if (each.type, each.sender, each.transaction.source) == (
                "create_account",
                self.treasury,
                self.treasury,
            ):
                mark, _, first = each.transaction.memo.written.partition(" ")
                if mark == self.company_id and first.isdecimal():
                    # The network starts an account's sequence numbers from its ledger's.
                    start = {"sequence": each.transaction.ledger << 32, "xlm": each.amount}
                    opened.append({"account": each.receiver, "number": int(first) + each.index} | start)
        if opened:
            await query(connection, _OPEN_CHANNELS, opened)
        if merged := [each.sender for each in payments if each.type == "account_merge"]:
            await query(connection, _CLOSE_CHANNELS, merged)

    def _claim(
        self, payment: Payment, ours: Mapping[str, Kind], owner: str | None, shard: int | None
    ) -> Claim:
        amount, asset, receiver = payment.amount, payment.asset, ours.get(payment.receiver)
        if not payment.transaction.successful or not amount or receiver is None:
            return Claim(None)

        def entry(kind: str, credit: Account) -> Entry:
            return Entry(
                kind,
                key=f"payment:{payment.id}",
                reference=payment.transaction.hash,
                debit={Account(receiver, asset): amount},
                credit={credit: amount},
                happened_at=payment.transaction.closed_at,
            )

        if payment.sender in self.accounts:
            if receiver is Kind.CHANNELS and asset == XLM:
                return Claim("top_up", entry=entry("channel.top_up", Account(ours[payment.sender], asset)))
            return Claim(None)
        if ours.get(payment.sender) is Kind.CHANNELS and asset == XLM:
            return Claim("top_up", entry=entry("channel.retired", Account(Kind.CHANNELS, asset)))
        if asset != XLM and asset not in self.assets:
            return Claim("foreign")  # Such as USDC from another issuer: listed, and never money.
        if self.names_the_company(payment):
            if shard is not None:
                return Claim("top_up", entry=entry("settlement.received", due_from(shard, asset)))
            return Claim("top_up", entry=entry("top_up", Account(Kind.CAPITAL, asset)))
        if owner is None:
            return Claim("suspense", entry=entry("deposit", Account(Kind.SUSPENSE, asset)))
        return Claim("deposit", owner, entry("deposit", Account(Kind.AVAILABLE, asset, owner)))

    def _owner(
        self, payment: Payment, owners: Mapping[str, str], funding_memos: Collection[str]
    ) -> str | None:
        """The customer that a deposit names, if it names exactly one and can be nothing else."""
        if payment.receiver != self.treasury or payment.asset not in self.assets:
            return None
        by_memo = owners.get(_memo_id(payment) or "")
        if payment.receiver_id is not None:
            by_address = owners.get(payment.receiver_id)
            return by_address if by_memo in (None, by_address) else None
        # An anchor's refund reuses the memo that we funded it with.
        return None if payment.transaction.memo in funding_memos else by_memo


def fee_entry(transaction: TransactionRecord, payer: Kind) -> Entry:
    """Keyed by the transaction, so that it is booked once, whoever comes across it first."""
    return Entry(
        "network.fee",
        key=f"fee:{transaction.hash}",
        reference=transaction.hash,
        debit={Account(Kind.NETWORK_FEES, XLM): transaction.fee},
        credit={Account(payer, XLM): transaction.fee},
        happened_at=transaction.closed_at,
    )


def _memo_id(payment: Payment) -> str | None:
    memo = payment.transaction.memo
    return memo.value if memo.kind == "id" else None
