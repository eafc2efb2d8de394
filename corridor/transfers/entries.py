"""What a transfer books. Each shard has two clearing accounts for each shard, itself included:

`to-N` is what it owes shard N, and `from-N` what shard N owes it. One's `to` and the other's `from` cancel.
"""

from collections.abc import Mapping
from typing import Any

from ledger import Account, Asset, Entry, Kind
from ledger.accounts import due_from, due_to

DEBIT, CREDIT = "ledger.debit", "ledger.credit"


def debit(transfer_id: str, terms: Mapping[str, Any], to_shard: int) -> Entry:
    owed = due_to(to_shard, Asset(terms["asset"]))
    return _entry(f"{transfer_id}:{DEBIT}", "transfer.debit", terms, _available(terms, "customer"), owed)


def debit_put_back(transfer_id: str, terms: Mapping[str, Any], to_shard: int) -> Entry:
    """Of a transfer that a restore has lost, and whose id and keys another has taken since."""
    return debit(f"{transfer_id}:lost to {to_shard}", terms, to_shard)


def debit_returned(transfer_id: str, terms: Mapping[str, Any], to_shard: int) -> Entry:
    owed = due_to(to_shard, Asset(terms["asset"]))
    return _entry(f"{transfer_id}:{DEBIT}", "transfer.returned", terms, owed, _available(terms, "customer"))


def credit(transfer_id: str, terms: Mapping[str, Any], from_shard: int) -> Entry:
    claim = due_from(from_shard, Asset(terms["asset"]))
    return _entry(
        f"{transfer_id}:{CREDIT}", "transfer.credit", terms, claim, _available(terms, "destination")
    )


def _available(terms: Mapping[str, Any], whose: str) -> Account:
    return Account(Kind.AVAILABLE, Asset(terms["asset"]), terms[whose])


def _entry(step_key: str, kind: str, terms: Mapping[str, Any], debited: Account, credited: Account) -> Entry:
    amount = terms["amount"]
    return Entry(
        kind,
        key=f"{step_key}:{kind}",
        reference=terms["reference"],
        debit={debited: amount},
        credit={credited: amount},
    )
