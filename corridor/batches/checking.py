"""Every row of a file, checked as a payout would be. Nothing is stored, and nothing is held."""

import asyncio
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from corridor.app import Corridor
from corridor.batches.cells import AS_TEXT
from corridor.batches.reading import Reading, Row, read_file
from corridor.batches.rows import PART_SIZE, FileRow
from corridor.batches.sheets import Finding
from corridor.errors import CorridorError, TryLater
from corridor.payouts.checking import CheckedPayout, InvalidPayout, PayoutRequest, check_payout
from corridor.payouts.foresight import Forecast, Foresight
from corridor.plain import Json
from corridor.shards import ShardDown
from ledger import format_amount
from ledger.batching import query

MOST_SHOWN = 1000

# Files wait their turn to be read, so that many at once cannot take every thread.
_READERS = ThreadPoolExecutor(2, "files")
_COLUMN_OF = {
    "unknown_customer": "customer",
    "customer_frozen": "customer",
    "idempotency_key_reused": "key",
    "route_paused": "route",
    "limit_exceeded": "amount",
    "daily_limit_exceeded": "amount",
    "insufficient_funds": "amount",
}
_FIXED_DIGITS = {"clabe": 18, "nuban": 10}
_WRITTEN_WITH_DOLLAR_SIGN = {"ARS", "AUD", "CAD", "CLP", "COP", "DOP", "HKD", "MXN", "NZD", "SGD", "UYU"}
_CUSTOMERS = "select json_agg(name)::text from jsonb_array_elements_text(%s) n join customers on name = n"


@dataclass
class CheckedFile:
    row_count: int = 0
    rows: list[FileRow] = field(default_factory=list)  # Those without an error.
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    needs_approval: int = 0
    totals: list[Json] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "invalid" if self.errors else "ready"

    @property
    def summary(self) -> Json:
        return {
            "rows": self.row_count,
            "existing": sum(each.existed for each in self.rows),
            "needs_approval": self.needs_approval,
            "totals": self.totals,
            "error_count": len(self.errors),
            "warning_count": len(self.warnings),
            "warnings": [each._asdict() for each in self.warnings[:MOST_SHOWN]],
        }


async def check_file(app: Corridor, content: bytes) -> CheckedFile:
    """Raises `TooLarge`, or `TryLater` if a customer's shard is down."""
    beside = asyncio.get_running_loop().run_in_executor
    check, foresight = await beside(_READERS, lambda: _Check(app, read_file(content))), Foresight(app)
    for start in range(0, len(check.rows), PART_SIZE):
        sound = await beside(None, check.sound_among, check.rows[start : start + PART_SIZE])
        forecasts = await foresight.of([payout for _, payout in sound])
        for (row, payout), forecast in zip(sound, forecasts, strict=True):
            check.count(row, payout, forecast)
    check.found.errors += await _unknown_customers(app, check.faulty)
    return await beside(None, check.finished)


class _Check:
    def __init__(self, app: Corridor, reading: Reading) -> None:
        numbers = {each.number for each in reading.rows} | {
            each.row for each in reading.errors if reading.rows
        }
        self.found = CheckedFile(len(numbers - {None}), errors=reading.errors, warnings=reading.warnings)
        self.rows = reading.rows
        self.faulty: list[Row] = []
        self._app = app
        self._routes = {name.lower(): name for name in app.settings.routes}
        self._totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._first_rows: dict[tuple[str, str, str | None], int] = {}
        self._doubts: dict[int | None, set[str | None]] = defaultdict(set)
        for each in reading.errors:
            self._doubts[each.row].add(each.column)

    def sound_among(self, rows: list[Row]) -> list[tuple[Row, CheckedPayout]]:
        sound = []
        for row in rows:
            if row.route not in self._app.settings.routes:
                row.route = self._routes.get(row.route.lower(), row.route)
            payout, faults = _check_row(self._app, row)
            doubts = self._doubts.get(row.number, ())
            if "bank_code" in doubts:  # Without it, the account cannot be judged.
                faults.pop("account", None)
            self.found.errors += [
                Finding(row.number, *each) for each in faults.items() if each[0] not in doubts
            ]
            if payout and not (faults or doubts):
                sound.append((row, payout))
            else:
                self.faulty.append(row)
        return sound

    def count(self, row: Row, payout: CheckedPayout, forecast: Forecast | CorridorError) -> None:
        found, terms, recipient = self.found, payout.terms, payout.details.recipient
        if isinstance(forecast, TryLater):
            raise forecast
        if isinstance(forecast, CorridorError):
            found.errors.append(Finding(row.number, _COLUMN_OF.get(forecast.code), str(forecast)))
            return
        first = self._first_rows.setdefault(
            (terms.customer, recipient.account, recipient.bank_code), row.number
        )
        if first != row.number:
            found.warnings.append(Finding(row.number, "account", f"row {first} pays the same recipient"))
        found.rows.append(FileRow.of(row, payout, existed=forecast is Forecast.EXISTS))
        found.needs_approval += forecast is Forecast.NEEDS_APPROVAL
        if forecast is not Forecast.EXISTS:
            total = self._totals[terms.route, terms.asset.code]
            total.update(payouts=1, amount=terms.amount, fee=terms.fee, total=terms.total)

    def finished(self) -> CheckedFile:
        self.found.totals = [
            {"route": route, "asset": asset, "payouts": total["payouts"]}
            | {name: format_amount(total[name]) for name in ("amount", "fee", "total")}
            for (route, asset), total in sorted(self._totals.items())
        ]
        for findings in (self.found.errors, self.found.warnings):
            findings.sort(key=lambda each: each.row or 0)
        return self.found


def _check_row(app: Corridor, row: Row) -> tuple[CheckedPayout | None, dict[str, str]]:
    payout, faults = None, {}
    try:
        payout = check_payout(app, PayoutRequest(**row.request))
    except InvalidPayout as invalid:
        faults = invalid.faults
    if route := app.settings.routes.get(row.route):
        short = {
            "account": len(row.account) < _FIXED_DIGITS.get(route.method, 0) and row.account.isdigit(),
            "bank_code": len(row.bank_code) in (1, 2, 4) and row.bank_code.isdigit(),
        }
        for column in short.keys() & faults.keys():
            faults[column] += (
                f". If a spreadsheet has dropped its leading zeros, {AS_TEXT}" if short[column] else ""
            )
        if row.currency and (other := _other_currency(row.currency, route.asset, route.currency)):
            faults["amount"] = (
                f"amounts are in {route.asset}, which is what is sent, and this one is in {other!r}"
            )
    return payout, faults


def _other_currency(written: str, asset: str, arrives_in: str) -> str | None:
    same = {asset.upper()}
    if asset.startswith("USD"):
        same |= {"USD", "US$"} if arrives_in in _WRITTEN_WITH_DOLLAR_SIGN else {"USD", "US$", "$"}
    return next((each[:20] for each in written.split() if each.upper() not in same), None)


async def _unknown_customers(app: Corridor, faulty: list[Row]) -> list[Finding]:
    """Of rows that cannot be foreseen, so that mending them does not bring up more errors."""
    names = {row.customer for row in faulty if row.customer and row.customer.isprintable()}

    async def known_on(shard: Corridor) -> list[str]:
        async with shard.database.connect() as connection:
            return await query(connection, _CUSTOMERS, list(names)) or []

    if not names:
        return []
    answers = await app.shards.ask_all(known_on)
    unknown = names.difference(*answers.by_shard.values())
    if unknown and answers.unreachable:
        raise ShardDown(*answers.unreachable)
    return [
        Finding(row.number, "customer", f"there is no customer {row.customer[:100]!r}")
        for row in faulty
        if row.customer in unknown
    ]
