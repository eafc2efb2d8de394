"""A Horizon that serves whatever history it is given, with no signatures and no waiting for ledgers.

The sandbox is too faithful to make a long history quickly, and has no clawbacks, trades or contracts.
"""

from base64 import b64encode
from bisect import bisect_right
from collections import Counter, defaultdict
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import orjson
from aiohttp import web

from ledger import XLM, Asset, format_amount

Json = dict[str, Any]

PASSPHRASE = "A made-up network"
FEE = 100


def asset_fields(asset: Asset, prefix: str = "") -> Json:
    if asset == XLM:
        return {f"{prefix}asset_type": "native"}
    fields = {"asset_type": "credit_alphanum4", "asset_code": asset.code, "asset_issuer": asset.issuer}
    return {prefix + name: value for name, value in fields.items()}


class MadeUpHorizon:
    def __init__(self) -> None:
        self.balances: dict[str, Counter[Asset]] = defaultdict(Counter)
        self.closed = [datetime.now(UTC)] * 2  # By ledger number.
        self.elder_ledger = 1
        self._feeds: dict[tuple[str, str], list[tuple[tuple[int, int], bytes]]] = defaultdict(list)
        self._payment_types: dict[int, str] = {}
        self._changed_in: Counter[str] = Counter()
        self._transactions = 0

    def transaction(
        self, source: str, *, memo: tuple[str, str] | None = None, successful: bool = True
    ) -> Json:
        """Begin one, in a ledger of its own or with up to 99 others."""
        if self._transactions % 100 == 0:
            self.close_ledger()
        self._transactions += 1
        ledger = len(self.closed) - 1
        token = ledger << 32 | self._transactions << 12
        record = {
            "hash": sha256(str(token).encode()).hexdigest(),
            "paging_token": str(token),
            "ledger": ledger,
            "created_at": self.closed[-1].isoformat(),
            "successful": successful,
            "source_account": source,
            "source_account_sequence": "1",
            "fee_charged": str(FEE),
            "envelope_xdr": "",
            "result_xdr": "",
        } | _memo_fields(memo)
        self.change(source, XLM, -FEE)
        self.involve(source, record)
        return record

    def close_ledger(self) -> None:
        self.closed.append(datetime.now(UTC))
        self._transactions = 0

    def pay(
        self,
        transaction: Json,
        sender: str,
        receiver: str,
        asset: Asset,
        amount: int,
        *,
        index: int = 1,
        **more: Any,
    ) -> str:
        """Add a payment to the latest transaction, and return that transaction's hash."""
        paid = {"from": sender, "to": receiver, "amount": format_amount(amount)} | asset_fields(asset)
        self.operation(transaction, [sender, receiver], {"type": "payment"} | paid | more, index=index)
        for order, (account, signed) in enumerate(((receiver, amount), (sender, -amount)), start=1):
            self.move(transaction, account, asset, signed, index=index, order=order)
        return str(transaction["hash"])

    def operation(self, transaction: Json, accounts: list[str], fields: Json, *, index: int = 1) -> None:
        """List it under `/payments`, and move nothing."""
        token = int(transaction["paging_token"]) + index
        record = {"id": str(token), "paging_token": str(token), "transaction": transaction} | fields
        self._payment_types[token] = fields["type"]
        for account in accounts:
            self.involve(account, transaction)
            self._feeds[account, "payments"].append(((token, 0), orjson.dumps(record)))

    def move(self, transaction: Json, account: str, asset: Asset, amount: int, **place: int) -> None:
        fields = {"amount": format_amount(abs(amount))} | asset_fields(asset)
        self.effect(
            transaction, account, "account_credited" if amount > 0 else "account_debited", fields, **place
        )
        self.change(account, asset, amount)

    def effect(
        self, transaction: Json, account: str, kind: str, fields: Json, *, index: int = 1, order: int = 1
    ) -> None:
        token = int(transaction["paging_token"]) + index
        record = {"paging_token": f"{token}-{order}", "type": kind, "created_at": transaction["created_at"]}
        self._feeds[account, "effects"].append(((token, order), orjson.dumps(record | fields)))

    def change(self, account: str, asset: Asset, amount: int) -> None:
        self.balances[account][asset] += amount
        self._changed_in[account] = len(self.closed) - 1

    def involve(self, account: str, transaction: Json) -> None:
        feed, place = self._feeds[account, "transactions"], (int(transaction["paging_token"]), 0)
        if not feed or feed[-1][0] != place:
            feed.append((place, orjson.dumps(transaction)))

    async def answer(self, request: web.BaseRequest) -> web.Response:
        latest = len(self.closed) - 1
        match request.path.strip("/").split("/"):
            case [""]:
                body = {"network_passphrase": PASSPHRASE, "history_elder_ledger": self.elder_ledger}
            case ["ledgers"]:
                self._transactions = 0  # A ledger that has been shown takes no more.
                body = {"_embedded": {"records": [self._ledger(latest)]}}
            case ["ledgers", sequence] if self.elder_ledger <= int(sequence) <= latest:
                body = self._ledger(int(sequence))
            case ["operations", token]:
                body = {"type": self._payment_types.get(int(token), "clawback")}
            case ["accounts", address]:
                body = self._account(address)
            case ["accounts", address, name]:
                operation, _, order = request.query["cursor"].partition("-")
                after = max((int(operation), int(order or 2**32)), (self.elder_ledger << 32, 0))
                feed = self._feeds[address, name]
                start = bisect_right(feed, after, key=lambda each: each[0])
                records = [orjson.Fragment(it) for _, it in feed[start : start + int(request.query["limit"])]]
                body = {"_embedded": {"records": records}}
            case _:
                return web.Response(status=404)
        return web.Response(body=orjson.dumps(body), headers={"Latest-Ledger": str(latest)})

    def _ledger(self, sequence: int) -> Json:
        return {
            "sequence": sequence,
            "hash": f"{sequence:064x}",
            "closed_at": self.closed[sequence].isoformat(),
        }

    def _account(self, address: str) -> Json:
        unused = {"buying_liabilities": "0", "selling_liabilities": "0"}
        return {
            "account_id": address,
            "sequence": "0",
            "subentry_count": 0,
            "signers": [],
            "thresholds": {"med_threshold": 0},
            "data": {},
            "last_modified_ledger": self._changed_in[address],
            "balances": [
                {"balance": format_amount(max(amount, 0))} | unused | asset_fields(asset)
                for asset, amount in ({XLM: 0} | self.balances[address]).items()
            ],
        }


def _memo_fields(memo: tuple[str, str] | None) -> Json:
    if memo is None:
        return {"memo_type": "none"}
    return {"memo_type": memo[0], "memo": memo[1], "memo_bytes": b64encode(memo[1].encode()).decode()}
