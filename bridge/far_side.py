"""The simulated far side of a route that leaves Stellar. It funds each reference once, across all orders."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from bridge.errors import Missing, MovementFailed
from ledger import parse_amount

if TYPE_CHECKING:
    from bridge.http import JsonServer


@dataclass(frozen=True)
class FarPayment:
    destination: str
    memo_type: str
    memo: str
    asset: str
    amount: str


@dataclass(frozen=True)
class FarFunding:
    payment: FarPayment
    at: datetime
    refunded: int


class FarSide:
    """Each call returns what stands under the reference: its one funding, or None."""

    def __init__(self, server: "JsonServer") -> None:
        self._server = server

    async def fund(self, reference: str, payment: FarPayment) -> FarFunding | None:
        path = f"/fundings/{reference}"
        return await self._server.ask("PUT", path, _read, answers=(200, 400), json=asdict(payment))

    async def look_up(self, reference: str) -> FarFunding | None:
        """None says only that it has not been funded so far."""
        try:
            return await self._server.ask("GET", f"/fundings/{reference}", _read)
        except Missing:
            return None

    async def tombstone(self, reference: str) -> FarFunding | None:
        """After None, the reference can never be funded."""
        return await self._server.ask("POST", f"/fundings/{reference}/tombstone", _read)


def _read(record: dict[str, Any]) -> FarFunding | None:
    if "error" in record:
        raise MovementFailed(f"the far side refused the funding: {record['error']}")
    if record["status"] == "tombstoned":
        return None
    payment = FarPayment(
        record["destination"], record["memo_type"], record["memo"], record["asset"], record["amount"]
    )
    return FarFunding(payment, datetime.fromisoformat(record["at"]), parse_amount(record["refunded"]))
