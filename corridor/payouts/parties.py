"""A payout as screening sees it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from corridor.payouts.details import Details
from corridor.payouts.terms import Terms
from corridor.screening.marks import account_mark, name_mark
from corridor.screening.rules import Spending
from ledger import format_amount

if TYPE_CHECKING:
    from corridor.app import Corridor


def spending_of(app: "Corridor", payout_id: str, terms: Terms, details: Details) -> Spending:
    marks = [name_mark(app.identities, each) for each in names_in(details)]
    marks.append(account_mark(app.identities, details.recipient.account))
    about = {"id": payout_id, "kind": "payout", "customer": terms.customer, "route": terms.route}
    return Spending(asset=terms.asset, amount=terms.amount, marks=marks, **about)


def names_in(details: Details) -> set[str]:
    """Also those that fields give, since an anchor is told these instead."""
    people = details.recipient, details.sender
    return {name for each in people for name in (each.name, *_names_given(each.name, each.fields)) if name}


def for_the_hook(payout_id: str, key: str, terms: Terms, details: Details) -> dict[str, Any]:
    recipient, sender = details.recipient, details.sender
    return {
        "type": "payout",
        "id": payout_id,
        "key": key,
        "customer": terms.customer,
        "route": terms.route,
        "asset": terms.asset.code,
        "amount": format_amount(terms.amount),
        "currency": terms.currency,
        "recipient": {name: getattr(recipient, name) for name in ("name", "account", "bank_code", "fields")},
        "sender": {"name": sender.name or None, "fields": sender.fields},
        "metadata": details.metadata,
    }


def _names_given(name: str, fields: Mapping[str, str]) -> list[str]:
    given = {
        field: value for field, value in fields.items() if field.endswith("name") and "bank" not in field
    }
    if not given:
        return []
    first, _, last = name.partition(" ")
    first = given.get("first_name", given.get("given_name", first))
    last = given.get("last_name", given.get("family_name", last))
    return [*given.values(), f"{first} {last}", f"{first} {given.get('additional_name', '')} {last}"]
