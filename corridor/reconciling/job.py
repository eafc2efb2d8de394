"""One reconciliation, from sealing the journal to the stored result.

The order is what keeps live workers from raising false breaks. The journal is sealed first, so the network
that is read next has all that is sealed. The books are read last, at one instant, so whatever the network
showed is by then either booked or still somebody's open business.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge import BridgeError
from bridge.records import LedgerHeader
from corridor import books
from corridor.app import Corridor
from corridor.database.connection import snapshot
from corridor.errors import CorridorError
from corridor.explaining import explain
from corridor.plain import Json
from corridor.reconciling import ended, report, waiting
from corridor.reconciling.clearing import check_clearing
from corridor.settings import Settings
from ledger.seals import Seal, seal
from reconciliation import breaks, journal, proof, runs
from reconciliation.comparing import compare
from reconciliation.explaining import Limits
from reconciliation.findings import BOOKS, NETWORK, BreakKind, Finding, Findings, past_source
from reconciliation.network import Holdings, NetworkReading
from reconciliation.statements import read_statement

Progress = Callable[[str, int], None]  # What is being done, and how many more are done.

_JOURNAL = "journal"
_PAYOUTS = "select id::text from payouts where id = any(cast(:ids as uuid[]))"
_LANDED = """
    select id::text, (
        select transaction from movements
        where reference = input ->> 'reference' and transaction is not null order by created_at limit 1
    ) as transaction from sagas where id = any(cast(:ids as uuid[]))
"""


def check_request(
    settings: Settings, after: datetime | None, as_of: datetime | None, statements: Mapping[str, Path]
) -> None:
    books.check_period(after, as_of)
    for name in statements.keys() - settings.anchors.keys():
        raise CorridorError(f"there is no anchor {name[:70]!r}; there are: {', '.join(settings.anchors)}")


async def reconcile(
    app: Corridor,
    *,
    full: bool = False,
    after: datetime | None = None,
    as_of: datetime | None = None,
    statements: Mapping[str, Path] | None = None,
    progress: Progress = lambda *_: None,
    on_start: Callable[[int], None] = lambda _: None,
) -> Json:
    """Returns this shard's report. Its `status` is `clean`, `breaks` or `incomplete`."""
    check_request(app.settings, after, as_of, statements or {})
    stated = {name: read_statement(file) for name, file in (statements or {}).items()}
    async with runs.running(app.database, full=full) as number:
        on_start(number)
        progress("sealing the journal", 0)
        run = _Run(app, number, full, await seal(app.database), progress, Findings())
        await run.ask_anchors(stated)
        # A time that has not come yet is now.
        past = as_of if as_of and as_of < run.sealed.closed_at else None
        sections = await run.read_books(await run.read_network(past), past)
        await check_clearing(app, run.findings)
        async with snapshot(app.database) as connection:
            sections |= await report.of_the_books(connection, after, as_of)
        return await run.conclude(sections, past)


@dataclass(frozen=True)
class _Run:
    app: Corridor
    number: int
    full: bool
    sealed: Seal
    progress: Progress
    findings: Findings

    async def ask_anchors(self, statements: Mapping[str, ended.Statement]) -> None:
        self.progress("asking the anchors", 0)
        await ended.register(self.app, self.sealed.last_entry, full=self.full)
        answered = set()
        for name, statement in statements.items():
            answered |= await ended.take_statement(self.app, name, statement, self.findings)
        await ended.ask_anchors(
            self.app, answered, self.findings, lambda count: self.progress("asking the anchors", count)
        )

    async def read_network(self, past: datetime | None) -> tuple[Holdings, LedgerHeader] | None:
        """What is held now, and the ledger that the report is about."""
        self.progress("reading the network", 0)
        rails = self.app.rails
        async with self.app.database.begin() as connection:
            await journal.prepare(connection, full=self.full)
        reading = NetworkReading(
            self.app.database,
            rails.horizon,
            rails.bridge.bookkeeper,
            lambda count: self.progress("reading the network", count),
        )
        try:
            holdings = await reading.read(full=self.full)
            return holdings, await reading.last_ledger_by(past, holdings.ledger) if past else holdings.ledger
        except BridgeError as error:
            self.findings.unreadable.append(str(explain(error)))
            return None

    async def read_books(self, network: tuple[Holdings, LedgerHeader] | None, past: datetime | None) -> Json:
        self.progress("matching", 0)
        found, settings = self.findings.found, self.app.settings
        async with snapshot(self.app.database, writable=True) as connection:
            sections = await self._match(connection, *network, past) if network else report.NO_PROOF
            in_holds, holds = await waiting.check_holds(connection, settings)
            in_suspense, suspense = await waiting.check_suspense(connection, settings)
            found += [*in_holds, *in_suspense, *await ended.faults(connection)]
            found[:] = await self._with_payouts(connection, found)
            await connection.commit()
        self.findings.read.add(BOOKS)
        if self.full:
            await self._verify_journal()
        return sections | {"waiting": [] if past else holds + suspense}

    async def conclude(self, sections: Json, past: datetime | None) -> Json:
        async with self.app.database.begin() as connection:
            await breaks.record(connection, self.number, self.findings)
            still_open = await breaks.open_breaks(connection, past)
            summary = (
                report.summary(self.number, self.full, self.sealed, self.findings, still_open) | sections
            )
            await runs.end(connection, summary)
        return summary | report.details(self.findings, still_open, past)

    async def _match(
        self, connection: AsyncConnection, holdings: Holdings, then: LedgerHeader, past: datetime | None
    ) -> Json:
        bookkeeper, now = self.app.rails.bridge.bookkeeper, holdings.ledger.closed_at
        settings = self.app.settings
        limits = Limits(timedelta(seconds=settings.reconcile_in_flight_seconds), settings.reconcile_dust)
        explained = await compare(connection, bookkeeper, limits, now, self.sealed.last_entry)
        proofs = await proof.prove(connection, holdings, explained, bookkeeper.assets)
        covers = await proof.cover(connection, proofs)
        self.findings.found += [*(each.finding for each in explained), *proof.shortfalls(proofs, covers, now)]
        self.findings.read.add(NETWORK)
        if past:
            proofs = await proof.prove_past(connection, holdings, explained, bookkeeper.assets, past, then)
            covers = await proof.cover(connection, proofs, past)
            self.findings.found += proof.past_shortfalls(proofs, covers, past)
            self.findings.read.add(past_source(past))
        return report.of_the_proof(then, proofs, covers)

    async def _verify_journal(self) -> None:
        self.progress("verifying the journal", 0)
        async with snapshot(self.app.database) as connection:
            faults = await ledger.verify(connection)
        self.findings.found += [
            Finding(
                kind=BreakKind.JOURNAL_DAMAGED,
                subject=each.detail,
                source=_JOURNAL,
                since=self.sealed.closed_at,
                cause=f"The database's guards were bypassed: {each.detail}.",
                action="Pause sending, and compare the journal with a backup.",
            )
            for each in faults
            if each.kind != "not_covered"  # The proof has said so, from the network's figures.
        ]
        self.findings.read.add(_JOURNAL)

    async def _with_payouts(self, connection: AsyncConnection, found: list[Finding]) -> list[Finding]:
        """Give a finding that has a reference its payout, and one that has a payout its transaction."""
        ids = {it.reference: str(self.app.identities.saga_id(it.reference)) for it in found if it.reference}
        payouts = set(await connection.scalars(text(_PAYOUTS), {"ids": list(ids.values())}))
        wanted = [each.payout for each in found if each.payout and not each.transaction]
        landed = {row.id: row.transaction for row in await connection.execute(text(_LANDED), {"ids": wanted})}
        return [
            replace(each, payout=ids[each.reference])
            if each.reference and ids[each.reference] in payouts
            else replace(each, transaction=each.transaction or landed.get(each.payout))
            for each in found
        ]
