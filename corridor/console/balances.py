"""The balances of a page of customers, in one statement for each shard."""

from collections import defaultdict
from collections.abc import Sequence

from corridor.app import Corridor
from corridor.metrics.reading import rows_by_shard
from ledger import Account, Asset, Kind, format_amount

_BALANCES = """
    select owner, kind, asset, balance from ledger_accounts
    where owner = any(cast(:names as text[])) and kind in ('available', 'hold')
"""


async def balances_of(app: Corridor, names: Sequence[str]) -> dict[tuple[str, str, str], str]:
    """By customer, asset code and kind. What has no account is zero."""
    balances: dict[tuple[str, str, str], str] = defaultdict(lambda: format_amount(0))
    for rows in (await rows_by_shard(app, _BALANCES, names=list(names))).by_shard.values():
        for owner, kind, asset, balance in rows:
            account = Account(Kind(kind), Asset(asset), owner)
            if account.asset in app.settings.all_assets:
                balances[owner, account.asset.code, kind] = format_amount(account.natural(int(balance)))
    return balances
