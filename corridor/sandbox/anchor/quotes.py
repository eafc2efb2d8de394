"""Prices, and the firm quotes that an anchor has given."""

import sqlite3
import time
import uuid
from dataclasses import dataclass
from decimal import ROUND_UP, Decimal
from typing import NamedTuple

from corridor.sandbox.anchor.controls import CENT, Controls
from corridor.sandbox.anchor.terms import within_limits
from corridor.sandbox.formats import UNIT, format_amount
from corridor.sandbox.serving import Refusal

# Taken from the USDC before it is converted. An order without a quote is free.
FEE = UNIT // 10

_SCHEMA = """
CREATE TABLE IF NOT EXISTS quotes (
    id TEXT PRIMARY KEY,
    anchor TEXT NOT NULL,
    client TEXT NOT NULL,
    sell INTEGER NOT NULL,
    buy TEXT NOT NULL,
    expires_at REAL NOT NULL,
    used INTEGER NOT NULL
) WITHOUT ROWID
"""


class Price(NamedTuple):
    sell: int  # in stroops, with the fee
    buy: str


@dataclass(frozen=True)
class Quote:
    id: str
    anchor: str
    client: str
    sell: int
    buy: str
    expires_at: float
    used: bool = False


class Quotes:
    """Rounding always favours the anchor."""

    def __init__(self, database: sqlite3.Connection, controls: Controls) -> None:
        self._database = database
        self._controls = controls
        database.execute(_SCHEMA)

    def price_of_selling(self, stroops: int) -> Price:
        buy = self._controls.convert(within_limits(stroops) - FEE)
        if not Decimal(buy):
            raise Refusal("'sell_amount' buys nothing")
        return Price(stroops, buy)

    def price_of_buying(self, amount: Decimal) -> Price:
        if amount != amount.quantize(CENT):
            raise Refusal("'buy_amount' can have at most two decimals")
        cost = int((amount * UNIT / self._controls.rate).to_integral_value(ROUND_UP))
        return Price(within_limits(cost + FEE), str(amount.quantize(CENT)))

    def give(self, client: str, price: Price, expire_after: float | None) -> Quote:
        expires_at = round(time.time() + self._controls.quote_seconds, 3)
        if expire_after is not None and expire_after > expires_at:
            raise Refusal("a quote cannot be held until 'expire_after'")
        quote = Quote(str(uuid.uuid4()), self._controls.terms.name, client, *price, expires_at)
        with self._database:
            self._database.execute(
                "INSERT INTO quotes VALUES (?, ?, ?, ?, ?, ?, ?)", list(vars(quote).values())
            )
        return quote

    def find(self, client: str, quote_id: str) -> Quote | None:
        row = self._database.execute(
            "SELECT * FROM quotes WHERE id = ? AND anchor = ? AND client = ?",
            (quote_id, self._controls.terms.name, client),
        ).fetchone()
        return Quote(*row) if row else None

    def use(self, client: str, quote_id: str, amount: int) -> Quote:
        """Spend a quote on an order. Runs in the order's transaction."""
        if not self._controls.quoting:
            raise Refusal("this anchor gives no quotes")
        quote = self.find(client, quote_id)
        if quote is None:
            raise Refusal("quote not found")
        if quote.used and not self._controls.quirks.reuses_quotes:
            raise Refusal("this quote has already been used")
        if time.time() >= quote.expires_at:
            raise Refusal("this quote has expired")
        if amount != quote.sell:
            raise Refusal(f"'amount' must be the quote's, {format_amount(quote.sell)}")
        self._database.execute("UPDATE quotes SET used = 1 WHERE id = ?", (quote.id,))
        return quote
