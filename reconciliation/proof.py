"""The proof of balances: from what the books say to what the network holds, with every step named."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge.records import LedgerHeader
from ledger import XLM, Account, Asset, Kind, format_amount
from ledger.accounts import OWED
from ledger.batching import whole_tables
from reconciliation.explaining import Explained
from reconciliation.findings import NETWORK, BreakKind, Finding, ItemKind, past_source
from reconciliation.lines import ON_STELLAR
from reconciliation.network import Holdings

_TOTALS = """
    select asset, kind, sum(coalesce((
        select balance from ledger_postings
        where account_id = a.id and booked_at <= coalesce(cast(:at as timestamptz), 'infinity')
        order by booked_at desc, entry_id desc limit 1
    ), 0)) from ledger_accounts a group by asset, kind
"""
_AROUND = """
    select account, asset,
           coalesce(sum(amount) filter (where booked_at is null and position >> 32 > :ledger), 0) as since,
           coalesce(sum(amount) filter (where booked_at is null and position >> 32 <= :ledger), 0)
               - coalesce(sum(amount) filter (where booked_at <= :at), 0) as ahead
    from reconciliation_lines group by account, asset
"""


@dataclass
class Proof:
    """books + in_flight + breaks + noted + drift = network"""

    account: Account
    books: int = 0
    in_flight: int = 0
    breaks: int = 0
    noted: int = 0  # Dust and foreign assets.
    network: int = 0

    @property
    def drift(self) -> int:
        return self.network - self.books - self.in_flight - self.breaks - self.noted


@dataclass(frozen=True)
class Cover:
    asset: Asset
    on_stellar: int  # The treasury and the escrow as the network has them, apart from money in flight.
    at_anchors: int
    bridge_payable: int
    owed: int
    clearing: int  # What other shards owe this one, less what it owes them.

    @property
    def surplus(self) -> int:
        return self.on_stellar + self.at_anchors + self.clearing - self.bridge_payable - self.owed


async def prove(
    connection: AsyncConnection, holdings: Holdings, explained: Sequence[Explained], assets: Collection[Asset]
) -> list[Proof]:
    return _proofs(await ledger.balances(connection), holdings, explained, assets, None)


async def prove_past(
    connection: AsyncConnection,
    holdings: Holdings,
    explained: Sequence[Explained],
    assets: Collection[Asset],
    at: datetime,
    then: LedgerHeader,
) -> list[Proof]:
    """The books as they stood at a sealed time, against the last ledger that had closed by then."""
    async with whole_tables(connection):
        rows = (await connection.execute(text(_AROUND), {"at": at, "ledger": then.sequence})).all()
    around = {Account(Kind(row.account), Asset(row.asset)): row for row in rows}
    balances = Counter(holdings.balances)
    balances.subtract({account: int(row.since) for account, row in around.items()})
    proofs = _proofs(
        await ledger.balances(connection, at=at), Holdings(then, balances), explained, assets, at
    )
    for each in proofs:
        if each.account in around:  # What is matched by now, but had then reached only one side.
            each.in_flight = int(around[each.account].ahead) - each.breaks - each.noted
    return proofs


def _proofs(
    books: dict[Account, int],
    holdings: Holdings,
    explained: Sequence[Explained],
    assets: Collection[Asset],
    at: datetime | None,
) -> list[Proof]:
    dealt_in = [Account(kind, asset) for kind in (Kind.TREASURY, Kind.ESCROW) for asset in (*assets, XLM)]
    held = [each for each, amount in (*books.items(), *holdings.balances.items()) if amount]
    loose = [line.purse for each in explained for line in each.lines if line.amount]
    proofs = {
        each: Proof(each, books=books.get(each, 0), network=holdings.balances.get(each, 0))
        for each in (*dealt_in, Account(Kind.CHANNELS, XLM), *held, *loose)
        if each.kind in ON_STELLAR
    }
    for finding, lines in explained:
        for line in lines:
            if line.booked_at is None:
                amount = line.amount if line.ledger <= holdings.ledger.sequence else 0
            else:
                amount = -line.amount if at is None or line.booked_at <= at else 0
            if not amount:
                continue
            # An unclaimed deposit that is not booked yet is on its way to suspense, and covers nothing.
            if finding.kind in (ItemKind.IN_FLIGHT, BreakKind.UNCLAIMED_DEPOSIT):
                proofs[line.purse].in_flight += amount
            elif isinstance(finding.kind, BreakKind):
                proofs[line.purse].breaks += amount
            else:
                proofs[line.purse].noted += amount
    return list(proofs.values())


async def cover(
    connection: AsyncConnection, proofs: Sequence[Proof], at: datetime | None = None
) -> list[Cover]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for asset, kind, balance in await connection.execute(text(_TOTALS), {"at": at}):
        totals[asset][kind] = int(balance)
    really: Counter[Asset] = Counter()
    for each in proofs:
        if each.account.kind is not Kind.CHANNELS:
            really[each.account.asset] += each.network - each.in_flight
    covers = []
    for asset, on_stellar in really.items():
        of = totals[asset]
        owed = -sum(of[kind] for kind in (*OWED, Kind.OUTGOING))
        if owed or (asset != XLM and of):
            covers.append(
                Cover(asset, on_stellar, of[Kind.ANCHOR], -of[Kind.BRIDGE_PAYABLE], owed, of[Kind.CLEARING])
            )
    return covers


def past_shortfalls(proofs: Sequence[Proof], covers: Sequence[Cover], at: datetime) -> Iterator[Finding]:
    """Breaks of that time's own: what has been made up since was still missing then."""
    source = past_source(at)
    for each in shortfalls(proofs, covers, at):
        yield replace(
            each,
            subject=f"{each.subject} {source}",
            source=source,
            cause=f"At {at:%Y-%m-%d %H:%M:%S %Z}: {each.cause}",
            action=f"{each.action} Then accept it for that time: `corridor break resolve ID`.",
        )


def shortfalls(proofs: Sequence[Proof], covers: Sequence[Cover], at: datetime) -> Iterator[Finding]:
    for each in proofs:
        if each.drift:
            account, asset = each.account.kind, each.account.asset
            yield Finding(
                kind=BreakKind.BALANCE_DRIFT,
                subject=f"{account} {asset}",
                source=NETWORK,
                since=at,
                asset=asset,
                amount=abs(each.drift),
                fingerprint="above" if each.drift > 0 else "below",
                cause=f"The network gives the {account} {format_amount(abs(each.drift))} {asset.code} "
                f"{'more' if each.drift > 0 else 'less'} than the books and all known differences come to: "
                "Horizon's history is incomplete, or a balance was changed in the database.",
                action="Run `corridor reconcile --full`, against another Horizon if you can.",
            )
    for covered in covers:
        if covered.surplus < 0:
            yield Finding(
                kind=BreakKind.NOT_COVERED,
                subject=covered.asset,
                source=NETWORK,
                since=at,
                asset=covered.asset,
                amount=-covered.surplus,
                cause="Customers are owed more than is on Stellar and at the anchors.",
                action="Make it up from the company's money: `corridor treasury top-up`.",
            )
