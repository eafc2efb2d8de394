"""What a payout would cost and deliver. A firm quote is a signed token, and is stored nowhere."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from anchors import AnchorError, Quote, QuoteRequest, Refused
from corridor.errors import CorridorError, TryLater
from corridor.routes import Route
from ledger import MAX_AMOUNT, format_amount, parse_amount

if TYPE_CHECKING:
    from corridor.app import Corridor

_LONGEST_TOKEN = 2000


@dataclass(frozen=True)
class Offer:
    """What a token holds."""

    route: str
    asset: str
    currency: str
    amount: int
    fee: int
    anchor: str
    quote: dict[str, Any]


def stored_quote(quote: Quote) -> dict[str, Any]:
    expires_at = quote.expires_at and quote.expires_at.timestamp()
    return {"id": quote.id, "amount_out": f"{quote.amount_out:f}", "expires_at": expires_at}


async def get_quote(
    app: "Corridor",
    *,
    route: str,
    amount: str | None = None,
    receive: str | None = None,
    recipient_id: int | None = None,
) -> dict[str, Any]:
    """By the `amount` that is sent, or the one to `receive`, from the first anchor that answers."""
    if (amount is None) == (receive is None):
        raise CorridorError("give either the amount that is sent or the amount to receive")
    settings = app.settings.route(route)
    request = QuoteRequest(
        asset=app.settings.asset(settings.asset),
        currency=settings.currency,
        method=settings.method,
        country=settings.country,
        amount=None if amount is None else parse_amount(amount),
        amount_out=None if receive is None else parse_local_amount(receive),
        recipient_id=recipient_id,
    )
    if request.amount is not None:
        check_limits(settings, request.amount)
    anchor, quote = await _first_answer(app, settings, request)
    sent = quote.amount if quote else request.amount or 0
    fee, token = check_limits(settings, sent), None
    if quote and quote.id:
        token = _sign(
            app, Offer(route, request.asset, request.currency, sent, fee, anchor, stored_quote(quote))
        )
    return {
        "route": route,
        "anchor": anchor,
        "asset": request.asset.code,
        "amount": format_amount(sent),
        "fee": format_amount(fee),
        "total": format_amount(sent + fee),
        "currency": request.currency,
        "receive": quote and f"{quote.amount_out:f}",
        "rate": "firm" if token else "indicative",
        "expires_at": quote.expires_at if quote and token else None,
        "quote": token,
    }


def read_offer(app: "Corridor", token: str) -> Offer:
    import jwt

    try:
        return Offer(**jwt.decode(token.strip()[:_LONGEST_TOKEN], app.identities.digest("quotes"), ["HS256"]))
    except (jwt.InvalidTokenError, UnicodeError):
        raise CorridorError(
            "that is not a quote of ours: give it whole, as you got it", code="invalid_quote"
        ) from None


def check_limits(route: Route, amount: int) -> int:
    """Return the fee."""
    if amount < route.min_amount:
        raise CorridorError(
            f"the amount is below the route's minimum of {format_amount(route.min_amount)}",
            code="invalid_amount",
        )
    if amount > route.max_amount:
        raise CorridorError(
            f"the amount is above the route's maximum of {format_amount(route.max_amount)}",
            code="invalid_amount",
        )
    if amount + (fee := route.fee_for(amount)) > MAX_AMOUNT:
        raise CorridorError(
            f"the amount with its fee is above Stellar's maximum of {format_amount(MAX_AMOUNT)}",
            code="invalid_amount",
        )
    return fee


def parse_local_amount(typed: str) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,7})?", typed.strip()) or not Decimal(typed):
        raise CorridorError(f"{typed[:50]!r} is not a plain decimal number above zero, such as 1500 or 99.50")
    return Decimal(typed)


async def _first_answer(app: "Corridor", route: Route, request: QuoteRequest) -> tuple[str, Quote | None]:
    causes, may_pass = [], False
    for name in route.anchors:
        try:
            quote = await app.rails.gate(name).ask(lambda anchor: anchor.quote(request))
            if quote is None and request.amount is None:
                raise Refused(f"{name} names no price beforehand, so give the amount that is sent")
            return name, quote
        except AnchorError as error:
            causes.append(str(error))
            may_pass |= not isinstance(error, Refused)
    raise TryLater("; ".join(causes)) if may_pass else CorridorError("; ".join(causes), code="anchor_refused")


def _sign(app: "Corridor", offer: Offer) -> str:
    import jwt

    return jwt.encode(vars(offer), app.identities.digest("quotes"), "HS256")
