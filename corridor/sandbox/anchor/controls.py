"""What can be changed about a running anchor. None of it is stored."""

from decimal import ROUND_DOWN, Decimal, InvalidOperation

from corridor.errors import CorridorError
from corridor.sandbox.anchor.dialects import DIALECTS, Dialect
from corridor.sandbox.anchor.terms import Terms
from corridor.sandbox.formats import UNIT

CENT = Decimal("0.01")
# How many times a passing state is shown. Counting reads, not seconds, lets no client miss it.
FEW_READS = 3

# Within these, every amount and price fits Decimal's precision.
_LOWEST_RATE, _HIGHEST_RATE = Decimal("0.000001"), Decimal(1_000_000)


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise CorridorError(f"An anchor's dialect must be one of {', '.join(DIALECTS)}, not {name!r}")
    return DIALECTS[name]


class Controls:
    def __init__(self, terms: Terms, quirks: Dialect) -> None:
        self.terms = terms
        self.quirks = quirks
        self.offers_quotes = terms.offers_quotes
        self.quote_seconds: float = 600
        self.down = False
        self.needs_sender = False
        self._rate = terms.rate

    @property
    def dialect(self) -> str:
        return self.quirks.name

    @dialect.setter
    def dialect(self, name: str) -> None:
        self.quirks = dialect_named(name)

    @property
    def rate(self) -> Decimal:
        return self._rate

    @rate.setter
    def rate(self, rate: Decimal | str | int) -> None:
        try:
            if _LOWEST_RATE <= (number := Decimal(str(rate))) <= _HIGHEST_RATE:
                self._rate = number
                return
        except InvalidOperation:
            pass
        raise CorridorError(f"A rate must be a number from {_LOWEST_RATE} to {_HIGHEST_RATE}, not {rate!r}")

    @property
    def quoting(self) -> bool:
        return self.offers_quotes and self.quirks.has_quotes

    @property
    def calls_back(self) -> bool:
        return self.terms.protocol in self.quirks.callback_protocols

    def convert(self, stroops: int) -> str:
        """Return what this much USDC buys now."""
        return whole_cents(self._rate * stroops / UNIT)


def whole_cents(amount: Decimal) -> str:
    return str(amount.quantize(CENT, ROUND_DOWN))
