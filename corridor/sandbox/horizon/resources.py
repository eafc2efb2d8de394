"""The bodies of Horizon's replies. `base` is the URL that the client reached it by."""

from base64 import b64encode
from hashlib import sha256
from statistics import mode

from corridor.sandbox.formats import format_amount, format_time
from corridor.sandbox.network.accounts import BASE_RESERVE, Account
from corridor.sandbox.network.envelopes import PASSPHRASE
from corridor.sandbox.network.history import Fees
from corridor.sandbox.network.ledgers import LEDGER_STEP, TOTAL_COINS, Ledger
from corridor.sandbox.network.operations import NATIVE
from corridor.sandbox.network.records import asset_fields
from corridor.sandbox.network.rules import BASE_FEE
from corridor.sandbox.serving import Json

FEE_STATS_LEDGERS = 5

_PAGED = "{?cursor,limit,order}"
_PERCENTILES = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)
_NO_LIABILITIES = {"buying_liabilities": format_amount(0), "selling_liabilities": format_amount(0)}


def links(base: str, **paths: str) -> Json:
    return {
        name: {"href": base + path, "templated": True} if "{" in path else {"href": base + path}
        for name, path in paths.items()
    }


def root(base: str, latest: Ledger) -> Json:
    return {
        "_links": links(
            base,
            self="/",
            account="/accounts/{account_id}",
            account_transactions="/accounts/{account_id}/transactions" + _PAGED,
            fee_stats="/fee_stats",
            friendbot="/friendbot{?addr}",
            ledger="/ledgers/{sequence}",
            ledgers="/ledgers" + _PAGED,
            payments="/payments{?cursor,limit,order,include_failed}",
            transaction="/transactions/{hash}",
            transactions="/transactions" + _PAGED,
        ),
        "horizon_version": "corridor-sandbox",
        "core_version": "corridor-sandbox",
        "ingest_latest_ledger": latest.sequence,
        "history_latest_ledger": latest.sequence,
        "history_latest_ledger_closed_at": format_time(latest.close_time),
        "history_elder_ledger": 1,
        "core_latest_ledger": latest.sequence,
        "network_passphrase": PASSPHRASE,
        "current_protocol_version": latest.protocol_version,
        "supported_protocol_version": latest.protocol_version,
        "core_supported_protocol_version": latest.protocol_version,
    }


def account(base: str, account: Account) -> Json:
    trustlines = [
        {
            "balance": format_amount(line.balance),
            "limit": format_amount(line.limit),
            **_NO_LIABILITIES,
            "last_modified_ledger": line.modified_ledger,
            "is_authorized": True,
            "is_authorized_to_maintain_liabilities": True,
            **asset_fields(asset),
        }
        for asset, line in sorted(account.trustlines.items())
    ]
    native = {"balance": format_amount(account.balance), **_NO_LIABILITIES, **asset_fields(NATIVE)}
    feeds = _feeds("transactions", "operations", "payments", "effects", "offers", "trades")
    record = {
        "_links": links(f"{base}/accounts/{account.id}", self="", data="/data/{key}", **feeds),
        "id": account.id,
        "account_id": account.id,
        "sequence": str(account.sequence),
        "subentry_count": account.subentries,
        "last_modified_ledger": account.modified_ledger,
        "last_modified_time": format_time(account.modified_time),
        "thresholds": {"low_threshold": 0, "med_threshold": 0, "high_threshold": 0},
        "flags": dict.fromkeys(
            ("auth_required", "auth_revocable", "auth_immutable", "auth_clawback_enabled"), False
        ),
        "balances": [*trustlines, native],
        "signers": [{"weight": 1, "key": account.id, "type": "ed25519_public_key"}],
        "data": account.data,
        "num_sponsoring": 0,
        "num_sponsored": 0,
        "paging_token": account.id,
    }
    # Horizon leaves these out until the account has used a sequence number.
    if account.sequence_ledger:
        record |= {"sequence_ledger": account.sequence_ledger, "sequence_time": str(account.sequence_time)}
    return record


def ledger(base: str, ledger: Ledger) -> Json:
    header = ledger.header()
    ledger_hash = sha256(header).hexdigest()
    feeds = _feeds("transactions", "operations", "payments", "effects")
    return {
        "_links": links(f"{base}/ledgers/{ledger.sequence}", self="", **feeds),
        "id": ledger_hash,
        "paging_token": str(ledger.sequence * LEDGER_STEP),
        "hash": ledger_hash,
        "prev_hash": ledger.previous_hash.hex(),
        "sequence": ledger.sequence,
        "successful_transaction_count": ledger.successful_transactions,
        "failed_transaction_count": ledger.failed_transactions,
        "operation_count": ledger.successful_operations,
        "tx_set_operation_count": ledger.included_operations,
        "closed_at": format_time(ledger.close_time),
        "total_coins": format_amount(TOTAL_COINS),
        "fee_pool": format_amount(ledger.fee_pool),
        "base_fee_in_stroops": BASE_FEE,
        "base_reserve_in_stroops": BASE_RESERVE,
        "max_tx_set_size": ledger.capacity,
        "protocol_version": ledger.protocol_version,
        "header_xdr": b64encode(header).decode(),
    }


def transaction(base: str, record: Json) -> Json:
    path = f"/transactions/{record['hash']}"
    related = links(
        base,
        self=path,
        account=f"/accounts/{record['source_account']}",
        ledger=f"/ledgers/{record['ledger']}",
        operations=f"{path}/operations{_PAGED}",
        effects=f"{path}/effects{_PAGED}",
        precedes=f"/transactions?order=asc&cursor={record['paging_token']}",
        succeeds=f"/transactions?order=desc&cursor={record['paging_token']}",
        transaction=path,
    )
    return {"_links": related, **record}


def payment(base: str, record: Json) -> Json:
    related = links(
        base,
        self=f"/operations/{record['id']}",
        transaction=f"/transactions/{record['transaction_hash']}",
        effects=f"/operations/{record['id']}/effects",
        succeeds=f"/effects?order=desc&cursor={record['id']}",
        precedes=f"/effects?order=asc&cursor={record['id']}",
    )
    joined = {"transaction": transaction(base, record["transaction"])} if "transaction" in record else {}
    return {"_links": related, **record, **joined}


def fee_stats(latest: Ledger, recent: list[Fees]) -> Json:
    usage = sum(fees.size for fees in recent) / (FEE_STATS_LEDGERS * latest.capacity)
    return {
        "last_ledger": str(latest.sequence),
        "last_ledger_base_fee": str(BASE_FEE),
        "ledger_capacity_usage": f"{usage:.2f}",
        "fee_charged": _distribution([fees.charged // fees.size for fees in recent]),
        "max_fee": _distribution([fees.offered // fees.size for fees in recent]),
    }


def _distribution(fees: list[int]) -> Json:
    fees = sorted(fees) or [BASE_FEE]
    percentiles = {f"p{rank}": fees[(len(fees) * rank - 1) // 100] for rank in _PERCENTILES}
    figures = {"max": fees[-1], "min": fees[0], "mode": mode(fees), **percentiles}
    return {name: str(fee) for name, fee in figures.items()}


def _feeds(*names: str) -> dict[str, str]:
    return {name: f"/{name}{_PAGED}" for name in names}
