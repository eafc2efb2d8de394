"""What can be said of a payout request without the database: is it well formed, and on what terms?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from anchors import Method, Recipient, Sender
from corridor.customers import customer_name
from corridor.errors import CorridorError
from corridor.payouts.account_numbers import normalise
from corridor.payouts.details import Details, typed_fields
from corridor.payouts.parties import spending_of
from corridor.payouts.quotes import Offer, check_limits, parse_local_amount, read_offer
from corridor.payouts.terms import Terms
from corridor.screening.rules import Spending
from corridor.text import one_line
from ledger import InvalidAmount, format_amount, parse_amount

if TYPE_CHECKING:
    from corridor.app import Corridor

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True, kw_only=True)
class PayoutRequest:
    customer: str
    route: str
    amount: str | None = None  # What is sent on Stellar; the fee comes on top. A quote has it already.
    key: str
    name: str = field(repr=False)
    account: str = field(repr=False)
    bank_code: str | None = field(default=None, repr=False)
    quote: str | None = None
    min_receive: str | None = None
    sender: str | None = field(default=None, repr=False)
    sender_id: str | None = field(default=None, repr=False)  # The customer's own, to tell namesakes apart.
    recipient_fields: Mapping[str, str] = field(default_factory=dict, repr=False)
    sender_fields: Mapping[str, str] = field(default_factory=dict, repr=False)
    metadata: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class CheckedPayout:
    id: str
    key: str
    terms: Terms
    details: Details
    fingerprint: str  # Tells a replay of the key from its reuse.
    spending: Spending


class InvalidPayout(CorridorError):
    """`faults` has the cause for each field of the request that is wrong. The message is the first."""

    def __init__(self, errors: Mapping[str, Exception]) -> None:
        first = next(iter(errors.values()))
        super().__init__(str(first), code=getattr(first, "code", "invalid_amount"))
        self.faults = {name: str(each) for name, each in errors.items()}


class _Faults(dict[str, Exception]):
    def check(
        self, name: str, read: Callable[Arguments, Value], *given: Arguments.args, **named: Arguments.kwargs
    ) -> Value | None:
        try:
            return read(*given, **named)
        except (CorridorError, InvalidAmount) as error:
            self[name] = error
            return None


def check_payout(app: "Corridor", request: PayoutRequest) -> CheckedPayout:
    faults = _Faults()
    customer = faults.check("customer", customer_name, request.customer)
    key = faults.check("key", idempotency_key, request.key)
    route = faults.check("route", app.settings.route, request.route)
    offer = faults.check("quote", read_offer, app, request.quote) if request.quote else None
    price = None if "quote" in faults else _price(request, offer, faults)
    fee = faults.check("amount", check_limits, route, price[0]) if route and price else None
    details = route and _details(app, customer or "", request, route.method, route.country, faults)
    if faults or not (customer and key and route and price and details) or fee is None:
        raise InvalidPayout(faults)

    asset, anchors, (amount, floor) = app.settings.asset(route.asset), route.anchors, price
    if offer:
        if (offer.asset, offer.currency) != (asset, route.currency) or offer.anchor not in anchors:
            changed = CorridorError("the route has changed since the quote: ask for a new one")
            raise InvalidPayout({"quote": changed})
        fee, anchors = offer.fee, [offer.anchor, *anchors]
    terms = Terms(
        reference=app.identities.reference("payout", customer, key),
        customer=customer,
        route=request.route,
        asset=asset,
        amount=amount,
        fee=fee,
        currency=route.currency,
        method=route.method,
        country=route.country,
        anchors=list(dict.fromkeys(anchors)),
        anchor=anchors[0],
        min_receive=f"{floor:f}" if floor else None,
        quote=offer.quote if offer else None,
        leaves_hub=route.leaves_hub,
        deadline_seconds=route.deadline_seconds,
        info_seconds=route.info_seconds,
        return_seconds=route.return_seconds,
    )
    payout_id = str(app.identities.saga_id(terms.reference))
    spending = spending_of(app, payout_id, terms, details)
    return CheckedPayout(payout_id, key, terms, details, _fingerprint(app, request, price, details), spending)


def fingerprint_under(app: "Corridor", request: PayoutRequest, first: Terms) -> str | None:
    """For a repeat, whose route may have changed or gone since the first. None if it cannot be one."""
    faults = _Faults()
    offer = faults.check("quote", read_offer, app, request.quote) if request.quote else None
    price = _price(request, offer, faults)
    details = _details(app, first.customer, request, first.method, first.country, faults)
    return _fingerprint(app, request, price, details) if price and details and not faults else None


def idempotency_key(typed: str) -> str:
    return one_line(typed, "the idempotency key", most=255)


def recipient_of(
    app: "Corridor",
    customer: str,
    method: Method,
    country: str | None,
    name: str,
    account: str,
    bank_code: str | None,
) -> Recipient:
    return _recipient(
        app, customer, _name(name, "the recipient"), normalise(method, country, account, bank_code), {}
    )


def _recipient(
    app: "Corridor", customer: str, name: str, account: tuple[str, str | None], fields: Mapping[str, str]
) -> Recipient:
    """Each customer has their own record at the anchor, so none can change what another has told it."""
    return Recipient(
        app.identities.number("recipient", customer, name, *account), name, *account, fields=fields
    )


def _price(request: PayoutRequest, offer: Offer | None, faults: _Faults) -> tuple[int, Decimal | None] | None:
    """What is sent, and the least that must arrive."""
    floor, amount = None, None
    if request.min_receive is not None:
        floor = faults.check("min_receive", parse_local_amount, request.min_receive)
    if (
        request.amount is not None
        and (amount := faults.check("amount", parse_amount, request.amount)) is None
    ):
        return None
    if offer is None:
        if amount is not None:
            return amount, floor
        faults["amount"] = CorridorError("give an amount, or a quote")
    elif offer.route != request.route or amount not in (None, offer.amount):
        faults["quote"] = CorridorError(
            f"the quote is for {format_amount(offer.amount)} by the route {offer.route}"
        )
    elif floor and floor > (quoted := Decimal(offer.quote["amount_out"])):
        faults["quote"] = CorridorError(
            f"the quote delivers {quoted:f}, which is less than the least to receive"
        )
    else:
        return offer.amount, floor or Decimal(offer.quote["amount_out"])
    return None


def _details(
    app: "Corridor",
    customer: str,
    request: PayoutRequest,
    method: Method,
    country: str | None,
    faults: _Faults,
) -> Details | None:
    name = faults.check("name", _name, request.name, "the recipient")
    account = faults.check("account", normalise, method, country, request.account, request.bank_code)
    sender = faults.check("sender", _name, request.sender, "the sender") if request.sender else None
    own_id = request.sender_id and faults.check(
        "sender_id", one_line, request.sender_id, "the sender's id", most=255
    )
    of_recipient = faults.check("recipient_fields", typed_fields, request.recipient_fields, "the recipient")
    of_sender = faults.check("sender_fields", typed_fields, request.sender_fields, "the sender")
    metadata = faults.check("metadata", typed_fields, request.metadata, "the metadata", with_files=False)
    if account is None and getattr(faults["account"], "code", None) == "invalid_bank_code":
        faults["bank_code"] = faults.pop("account")
    if not (name and account):
        return None
    sender_id = app.identities.number("sender", customer, own_id or None, sender or "")
    return Details(
        _recipient(app, customer, name, account, of_recipient or {}),
        Sender(sender_id, sender or "", of_sender or {}),
        transaction={},
        metadata=metadata or {},
    )


def _fingerprint(
    app: "Corridor", request: PayoutRequest, price: tuple[int, Decimal | None], details: Details
) -> str:
    amount, floor = price
    return app.identities.digest(
        "request", request.route, amount, floor and f"{floor.normalize():f}", details
    ).hex()


def _name(typed: str, whose: str) -> str:
    return one_line(" ".join(typed.split()), f"{whose}'s name", most=140)
