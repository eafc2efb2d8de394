"""A run's report, as plain JSON values and decimal strings. Every format is made from this."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from bridge.records import LedgerHeader
from corridor import books
from corridor.plain import Json
from ledger import Asset, format_amount
from ledger.accounts import SIMULATED_KINDS
from ledger.seals import Seal
from reconciliation.breaks import money
from reconciliation.findings import Findings
from reconciliation.proof import Cover, Proof

NO_PROOF: Json = {"ledger": None, "proof": [], "cover": []}

_MOST_LISTED = 200  # Of each kind of item: strangers decide how many there are.
_DAY = 24 * 3600
_AGES = {
    "under 1 day": _DAY,
    "1 to 7 days": 7 * _DAY,
    "7 to 30 days": 30 * _DAY,
    "over 30 days": float("inf"),
}


def summary(run: int, full: bool, sealed: Seal, findings: Findings, still_open: Sequence[Json]) -> Json:
    return {
        "run": run,
        "status": "incomplete" if findings.unreadable else "breaks" if still_open else "clean",
        "full": full,
        "open_breaks": len(still_open),
        "unreadable": findings.unreadable,
        "seal": vars(sealed),
    }


def of_the_proof(at: LedgerHeader, proofs: Sequence[Proof], covers: Sequence[Cover]) -> Json:
    def row(of: Proof | Cover, asset: Asset, *names: str) -> Json:
        amounts = {name: format_amount(getattr(of, name)) for name in names}
        return {"asset": asset.code, "issuer": asset.issuer} | amounts

    return {
        "ledger": {"sequence": at.sequence, "hash": at.hash, "closed_at": at.closed_at},
        "proof": [
            {"account": each.account.name}
            | row(each, each.account.asset, "books", "in_flight", "breaks", "noted", "drift", "network")
            for each in proofs
        ],
        "cover": [
            row(each, each.asset, "on_stellar", "at_anchors", "clearing", "bridge_payable", "owed", "surplus")
            for each in covers
        ],
    }


async def of_the_books(connection: AsyncConnection, after: datetime | None, as_of: datetime | None) -> Json:
    """The period's figures take a pass over its postings, so they come only when one is asked for."""
    period = await books.trial_balance(connection, as_of, after) if as_of or after else None
    return {
        "as_of": as_of,
        "period": period and {name: period[name] for name in ("from", "closed", "accounts")},
        "open_payouts": period["open_payouts"] if period else await books.open_payouts(connection, None),
        "simulated": [
            {"account": line.account.name} | money(line.account.asset, line.debit - line.credit)
            for line in await ledger.trial_balance(connection, at=as_of)
            if line.account.kind in SIMULATED_KINDS
        ],
    }


def details(findings: Findings, still_open: Sequence[Json], past: datetime | None) -> Json:
    items = sorted((it for it in findings.items if not past or it.since <= past), key=lambda it: it.since)
    counts: Counter[str] = Counter()
    listed = []
    for each in reversed(items):
        counts[each.kind.value] += 1  # As a key in JSON, it must be a plain string.
        if counts[each.kind] <= _MOST_LISTED:
            fields = {
                name: getattr(each, name) for name in ("kind", "since", "payout", "transaction", "cause")
            }
            listed.append(fields | money(each.asset, each.amount))
    return {"breaks": still_open, "ageing": _ageing(still_open), "items": listed, "item_counts": dict(counts)}


def cover_columns(report: Json) -> list[str]:
    """Without clearing where there is none, as with one shard."""
    clearing = ["clearing"] if any(each["clearing"] != format_amount(0) for each in report["cover"]) else []
    return ["on_stellar", "at_anchors", *clearing, "bridge_payable", "owed", "surplus"]


def age(seconds: int) -> str:
    for unit, length in (("d", _DAY), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"


def _ageing(still_open: Sequence[Json]) -> list[Json]:
    bands = defaultdict(list)
    for each in still_open:
        bands[next(name for name, limit in _AGES.items() if each["age_seconds"] < limit)].append(each)
    rows = []
    for name in _AGES:
        amounts: Counter[str] = Counter()
        for each in bands[name]:
            if each["asset"] and each["amount"]:
                amounts[each["asset"]] += int(each["amount"].replace(".", ""))
        totals = {code: format_amount(amount) for code, amount in sorted(amounts.items())}
        rows.append({"age": name, "breaks": len(bands[name]), "amounts": totals})
    return rows
