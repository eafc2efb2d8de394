"""The ledger's reports as every interface shows them: plain JSON values and decimal strings."""

from datetime import datetime
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

import ledger
from corridor.customers import require_customer
from corridor.errors import CorridorError
from corridor.settings import Settings
from corridor.text import one_line
from ledger import XLM, Account, Asset, Kind, format_amount
from ledger.accounts import CUSTOMER_KINDS, SIMULATED_KINDS

Json = dict[str, Any]


async def trial_balance(connection: AsyncConnection, at: datetime | None) -> Json:
    def row(asset: Asset, simulated: bool, debit: int, credit: int) -> Json:
        amounts = {"debit": format_amount(debit), "credit": format_amount(credit)}
        return {"asset": asset.code, "issuer": asset.issuer, "simulated": simulated} | amounts

    accounts = []
    totals: dict[tuple[Asset, bool], tuple[int, int]] = {}
    for line in await ledger.trial_balance(connection, at=at):
        part = line.account.asset, line.account.kind in SIMULATED_KINDS
        accounts.append({"account": line.account.name} | row(*part, line.debit, line.credit))
        debit, credit = totals.get(part, (0, 0))
        totals[part] = debit + line.debit, credit + line.credit
    return {
        "as_of": at,
        "accounts": accounts,
        "totals": [row(*part, *totals[part]) for part in sorted(totals)],
    }


async def statement(
    connection: AsyncConnection,
    settings: Settings,
    account_name: str,
    asset_code: str | None,
    *,
    after: datetime | None,
    until: datetime | None,
) -> Json:
    if after and until and after > until:
        raise CorridorError("the statement would begin after it ends")
    kind, owner = _split(one_line(account_name, "the account", most=120))
    if kind in CUSTOMER_KINDS:
        await require_customer(connection, owner)
    elif (
        kind is Kind.ANCHOR and not await ledger.balances(connection, owner) and owner not in settings.anchors
    ):
        raise CorridorError(f"there is no anchor {owner!r}")
    in_xlm = asset_code == XLM or kind in (Kind.CHANNELS, Kind.NETWORK_FEES)
    account = Account(kind, XLM if in_xlm else settings.asset(asset_code), owner)
    lines = [
        vars(line) | {"amount": format_amount(line.amount), "balance": format_amount(line.balance)}
        async for line in ledger.statement(connection, account, after=after, until=until)
    ]
    return {
        "account": account.name,
        "asset": account.asset.code,
        "opening": format_amount(await ledger.balance(connection, account, at=after) if after else 0),
        "closing": format_amount(await ledger.balance(connection, account, at=until)),
        "lines": lines,
    }


def _split(name: str) -> tuple[Kind, str]:
    """`treasury`, `hold:acme`, or just `acme` for `available:acme`."""
    owned = {*CUSTOMER_KINDS, Kind.ANCHOR}
    for kind in Kind:
        if kind in owned and name.startswith(f"{kind}:"):
            return kind, name.removeprefix(f"{kind}:")
        if kind not in owned and name == kind:
            return kind, ""
    return Kind.AVAILABLE, name
