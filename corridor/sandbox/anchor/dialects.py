"""Where real anchor servers depart from the SEPs, and from each other. The defaults follow the SEPs."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dialect:
    name: str

    # SEP-10
    challenge_seconds: int = 15 * 60
    auth_on_another_host: bool = False  # although the challenge names the home domain
    missing_token_status: int = 403

    # SEP-12
    kyc_method: Literal["PUT", "POST"] = "PUT"
    needs_memo_type: bool = False
    dropped_fields: tuple[str, ...] = ()

    # SEP-38
    has_quotes: bool = True
    itemises_quotes: bool = True
    needs_fractional_seconds: bool = False
    needs_asset_beside_quote: bool = False
    reuses_quotes: bool = False
    expires_orders: bool = True

    # Opening an order
    created_status: int = 201
    needs_fields: bool = False
    has_funding_methods: bool = True
    bank_details_in_order: bool = False
    qualifies_source_asset: bool = False
    defers_instructions: bool = False
    memos: Literal["base64", "hex", "id"] = "base64"

    # Following it
    fee_forms: tuple[str, ...] = ("amount_fee", "fee_details")
    refund_forms: tuple[str, ...] = ("refunded", "refunds")
    names_assets: bool = True
    prints_raw_decimals: bool = False
    zero_until_priced: bool = False
    refund_total_includes_fees: bool = False
    pauses_after_partial_refund: bool = False
    sep6_message_field: str = "status_message"
    callback_protocols: tuple[str, ...] = ("sep31", "sep6")
    last_callback_is_stale: bool = False
    html_not_found: bool = False


_POLARIS = Dialect(
    "polaris",
    needs_memo_type=True,
    dropped_fields=("clabe_number", "mobile_money_number", "bank_name"),
    itemises_quotes=False,
    needs_fractional_seconds=True,
    needs_asset_beside_quote=True,
    expires_orders=False,
    needs_fields=True,
    has_funding_methods=False,
    qualifies_source_asset=True,
    fee_forms=("amount_fee",),
    refund_forms=("refunded",),
    prints_raw_decimals=True,
    sep6_message_field="message",
    callback_protocols=("sep6",),
    last_callback_is_stale=True,
    html_not_found=True,
)
_ANCHOR_PLATFORM = Dialect(
    "anchor_platform",
    reuses_quotes=True,
    needs_fields=True,
    defers_instructions=True,
    memos="id",
    fee_forms=("fee_details",),
    refund_forms=("refunds",),
    zero_until_priced=True,
    refund_total_includes_fees=True,
    pauses_after_partial_refund=True,
    callback_protocols=(),
)
_COWRIE = Dialect(
    "cowrie",
    challenge_seconds=24 * 60 * 60,
    auth_on_another_host=True,
    missing_token_status=401,
    kyc_method="POST",
    has_quotes=False,
    created_status=200,
    needs_fields=True,
    has_funding_methods=False,
    bank_details_in_order=True,
    memos="hex",
    fee_forms=("amount_fee",),
    names_assets=False,
    callback_protocols=(),
)

DIALECTS = {each.name: each for each in (Dialect("plain"), _POLARIS, _ANCHOR_PLATFORM, _COWRIE)}
