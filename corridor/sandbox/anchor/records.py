"""An order as a client sees it, in the anchor's protocol and dialect."""

from base64 import b64decode
from decimal import Decimal

from corridor.sandbox.anchor.controls import Controls
from corridor.sandbox.anchor.order_book import Order
from corridor.sandbox.formats import format_amount, format_time
from corridor.sandbox.serving import Json

BANK_PREFIX = "bank-"

_SEP31_STATUSES = {"incomplete": "pending_receiver"}
_SEP6_STATUSES = {"pending_sender": "pending_user_transfer_start", "pending_receiver": "pending_anchor"}
_SEP31_INSTRUCTIONS = ("stellar_account_id", "stellar_memo", "stellar_memo_type")
_SEP6_INSTRUCTIONS = ("withdraw_anchor_account", "withdraw_memo", "withdraw_memo_type")


class Records:
    def __init__(self, controls: Controls, account: str, asset: str) -> None:
        self._controls = controls
        self._account = account
        self._asset = f"stellar:{asset}"

    def receipt(self, order: Order) -> Json:
        """Return the reply to the order's opening."""
        names = ("account_id", "memo", "memo_type") if order.kind else _SEP31_INSTRUCTIONS
        return {"id": order.id, **self._instructions(order, names)}

    def record(self, order: Order) -> Json:
        quirks = self._controls.quirks
        status = (
            "error" if order.status == "refunded" and "refunds" not in quirks.refund_forms else order.status
        )
        record = {
            "id": order.id,
            "status": (_SEP6_STATUSES if order.kind else _SEP31_STATUSES).get(status, status),
            "status_eta": None,
            "started_at": format_time(order.started_at),
            "completed_at": format_time(order.completed_at) if order.completed_at else None,
            # Only a funding on Stellar has a funder.
            "stellar_transaction_id": order.funding_id if order.funder else None,
            "external_transaction_id": BANK_PREFIX + order.id if order.completed_at else None,
            **self._amounts(order),
            **self._refunds(order),
            **self._instructions(order, _SEP6_INSTRUCTIONS if order.kind else _SEP31_INSTRUCTIONS),
        }
        if order.kind:
            record |= {"kind": order.kind, "from": order.funder, "to": order.account}
            if order.expires_at and order.status == "pending_sender" and quirks.expires_orders:
                record["user_action_required_by"] = format_time(order.expires_at)
        else:
            record |= {"required_info_updates": None, "required_info_message": None}
        if order.quote_id and quirks.itemises_quotes:
            record["quote_id"] = order.quote_id
        if order.message:
            record[quirks.sep6_message_field if order.kind else "status_message"] = order.message
        return record

    def _instructions(self, order: Order, names: tuple[str, str, str]) -> Json:
        if order.status == "incomplete":
            return {}
        in_hex = order.memo_type == "hash" and self._controls.quirks.memos == "hex"
        memo = b64decode(order.memo).hex() if in_hex else order.memo
        return dict(zip(names, (self._account, memo, order.memo_type), strict=True))

    def _amounts(self, order: Order) -> Json:
        quirks = self._controls.quirks
        amount_in, amount_out, fee = (
            order.received or order.amount,
            self._out(order),
            format_amount(order.fee),
        )
        if quirks.prints_raw_decimals:
            # As Python prints a database column with seven decimals: zero is "0E-7".
            amount_out, fee = amount_out and f"{Decimal(amount_out):.7f}", str(Decimal(fee))
        amounts: Json = {
            "amount_in": format_amount(amount_in) if amount_in else None,
            "amount_out": amount_out,
        }
        if quirks.names_assets:
            amounts["amount_in_asset"] = self._asset
            amounts["amount_out_asset"] = self._controls.terms.destination_asset
        if "amount_fee" in quirks.fee_forms:
            amounts["amount_fee"] = fee
            if quirks.names_assets:
                amounts["amount_fee_asset"] = self._asset
        if "fee_details" in quirks.fee_forms:
            amounts["fee_details"] = {"total": fee, "asset": self._asset}
        return amounts

    def _out(self, order: Order) -> str | None:
        if not order.amount or order.received not in (None, order.amount):
            return None
        if order.amount_out:
            return order.amount_out
        if order.kind == "withdrawal-exchange" and self._controls.quirks.zero_until_priced:
            return "0"
        return self._controls.convert(order.amount)

    def _refunds(self, order: Order) -> Json:
        quirks = self._controls.quirks
        shown: Json = {"refunded": order.status == "refunded"} if "refunded" in quirks.refund_forms else {}
        if order.refund_id and "refunds" in quirks.refund_forms:
            fee = format_amount(order.refund_fee)
            payment = {"id": order.refund_id, "amount": format_amount(order.refund_amount), "fee": fee}
            if order.kind:
                payment["id_type"] = "stellar"
            total = order.refund_amount + (order.refund_fee if quirks.refund_total_includes_fees else 0)
            shown["refunds"] = {
                "amount_refunded": format_amount(total),
                "amount_fee": fee,
                "payments": [payment],
            }
        return shown
