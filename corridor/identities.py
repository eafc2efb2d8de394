"""Ids as keyed hashes, so that a request has the same identity even after the database is restored."""

import hmac
from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

import orjson

# Deposit ids lie below this and payouts' source ids from it up, so neither can be taken for the other.
_ID_BOUNDARY = 2**62


@dataclass(frozen=True)
class Identities:
    key: str = field(repr=False)

    @cached_property
    def _keyed(self) -> hmac.HMAC:
        return hmac.new(self.key.encode(), digestmod="sha256")

    @property
    def fingerprint(self) -> str:
        return self.digest("fingerprint").hex()

    @property
    def company_id(self) -> int:
        """The deposit id for the company's own money."""
        return self.number("company")

    def digest(self, purpose: str, *parts: object) -> bytes:
        keyed = self._keyed.copy()
        keyed.update(orjson.dumps([purpose, *parts]))
        return keyed.digest()

    def reference(self, kind: str, customer: str, idempotency_key: str) -> str:
        return self.digest("reference", kind, customer, idempotency_key).hex()

    def saga_id(self, reference: str) -> UUID:
        return UUID(bytes=self.digest("saga", reference)[:16], version=4)

    def number(self, purpose: str, *parts: object) -> int:
        """From 1 up to the boundary, which fits a Stellar id memo and a signed 64-bit column."""
        return int.from_bytes(self.digest(purpose, *parts)[:8]) % (_ID_BOUNDARY - 1) + 1


def source_id(reference: str) -> int:
    """The muxed source id by which a payment that carries an anchor's memo names its payout."""
    return int(reference[:16], 16) % _ID_BOUNDARY + _ID_BOUNDARY
