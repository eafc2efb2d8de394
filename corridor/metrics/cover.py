"""What the company holds, against what it owes its customers."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from corridor.plain import Json
from ledger import Asset, format_amount
from ledger.accounts import HELD, OWED, PLEDGED


def cover_of(balances: Iterable[tuple[str, str, int]], assets: Iterable[Asset]) -> list[Json]:
    """For each asset, from (asset, kind, debits less credits). `surplus` is `cover` less `owed`."""
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for asset, kind, balance in balances:
        sums[asset][kind] += balance if kind in HELD else -balance
    lines = []
    for asset in assets:
        amounts = {kind.value: sums[asset][kind] for kind in (*HELD, *PLEDGED, *OWED)}
        cover = sum(amounts[kind] for kind in HELD) - sum(amounts[kind] for kind in PLEDGED)
        owed = sum(amounts[kind] for kind in OWED)
        amounts |= {"cover": cover, "owed": owed, "surplus": cover - owed}
        shown = {name: format_amount(amount) for name, amount in amounts.items()}
        lines.append({"asset": asset.code, "issuer": asset.issuer, **shown, "covered": cover >= owed})
    return lines
