"""What would become of many payout requests, if they were made now and in this order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING

from corridor.errors import CorridorError
from corridor.payouts.checking import CheckedPayout
from corridor.payouts.creation import key_reused
from corridor.screening.rules import Facts, apply_rules, facts_of_many
from ledger import Account, Kind, format_amount

if TYPE_CHECKING:
    from corridor.app import Corridor

_AT_ONCE = 2000
_FINGERPRINT = "select request_fingerprint from payouts where id = (q #>> '{}')::uuid"
_BALANCE = """
    select (-balance)::text from ledger_accounts where (kind, asset, owner) = (q ->> 0, q ->> 1, q ->> 2)
"""


class Forecast(StrEnum):
    NEW = "new"
    EXISTS = "exists"
    NEEDS_APPROVAL = "needs_approval"


class Foresight:
    """Remembers what the payouts so far would take, so that a long list can be given in parts."""

    def __init__(self, app: "Corridor") -> None:
        self._app = app
        self._left: dict[Account, int] = {}
        self._sent: Counter[Account] = Counter()

    async def of(self, payouts: Sequence[CheckedPayout]) -> list[Forecast | CorridorError]:
        """The screening service is not asked."""
        forecasts: dict[int, Forecast | CorridorError] = {}
        by_shard: dict[Corridor, list[int]] = {}
        homes: dict[str, Corridor | CorridorError] = {}
        for position, payout in enumerate(payouts):
            if (name := payout.terms.customer) not in homes:
                try:
                    homes[name] = await self._app.shards.of_customer(name)
                except CorridorError as error:
                    homes[name] = error
            if isinstance(home := homes[name], CorridorError):
                forecasts[position] = home
            else:
                by_shard.setdefault(home, []).append(position)
        for shard, positions in by_shard.items():
            for start in range(0, len(positions), _AT_ONCE):
                some = positions[start : start + _AT_ONCE]
                forecasts.update(
                    zip(some, await self._on(shard, [payouts[each] for each in some]), strict=True)
                )
        return [forecasts[each] for each in range(len(payouts))]

    async def _on(self, shard: "Corridor", payouts: list[CheckedPayout]) -> list[Forecast | CorridorError]:
        all_facts = await facts_of_many(shard, [each.spending for each in payouts])
        known = [
            it.id for it, facts in zip(payouts, all_facts, strict=True) if getattr(facts, "exists", False)
        ]
        firsts = dict(zip(known, await shard.lookups.ask_many(_FINGERPRINT, list(known)), strict=True))
        accounts = list({each.terms.account(Kind.AVAILABLE) for each in payouts} - self._left.keys())
        balances = await shard.lookups.ask_many(_BALANCE, [tuple(each) for each in accounts])
        self._left.update(zip(accounts, (int(each or 0) for each in balances), strict=True))
        return [
            self._forecast(payout, facts, firsts.get(payout.id)) if isinstance(facts, Facts) else facts
            for payout, facts in zip(payouts, all_facts, strict=True)
        ]

    def _forecast(self, payout: CheckedPayout, facts: Facts, first: str | None) -> Forecast | CorridorError:
        if first:
            return Forecast.EXISTS if first == payout.fingerprint else key_reused(payout.key, payout.id)
        terms, account = payout.terms, payout.terms.account(Kind.AVAILABLE)
        if facts.per_day is not None:
            facts = replace(facts, sent_today=facts.sent_today + self._sent[account])
        try:
            needs_approval = apply_rules(payout.spending, facts)
        except CorridorError as refusal:
            return refusal.with_traceback(None)
        if terms.total > self._left[account]:
            return CorridorError(
                f"insufficient funds: {terms.customer} would have {format_amount(self._left[account])} "
                f"{terms.asset.code} left, and {format_amount(terms.total)} is needed",
                code="insufficient_funds",
            )
        self._left[account] -= terms.total
        self._sent[account] += terms.amount
        return Forecast.NEEDS_APPROVAL if needs_approval else Forecast.NEW
