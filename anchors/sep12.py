"""SEP-12: making the recipient known to the anchor."""

from typing import Any

from pydantic import BaseModel

from anchors.interface import Recipient, Refused, Unavailable
from anchors.sep10 import Login


class _Customer(BaseModel):
    id: str | None = None
    status: str
    message: str | None = None
    fields: dict[str, dict[str, Any]] = {}


async def register(login: Login, recipient: Recipient, currency: str, customer_type: str) -> str:
    """Return the anchor's id for the recipient, once it has accepted them."""
    # Without a memo, every recipient would be the one record of our login account.
    who = {"memo": str(recipient.id), "memo_type": "id", "type": customer_type}

    async def look_up() -> _Customer:
        reply = await login.send(
            "the recipient's check", "GET", lambda at: at.customers / "customer", params=who
        )
        return _Customer(status="NEEDS_INFO") if reply.status == 404 else reply.read(_Customer)

    customer = await look_up()
    if customer.status == "NEEDS_INFO":
        details = who | _fields(recipient, currency)
        (
            await login.send("the recipient", "PUT", lambda at: at.customers / "customer", json=details)
        ).content()
        customer = await look_up()

    if customer.status == "ACCEPTED" and customer.id:
        return customer.id
    if customer.status == "REJECTED":
        raise Refused(f"the anchor rejected the recipient: {customer.message or 'no reason given'}")
    if missing := [name for name, field in customer.fields.items() if not field.get("optional")]:
        raise Refused(f"the anchor needs more about the recipient: {', '.join(missing)}")
    raise Unavailable("the anchor is still checking the recipient")


def _fields(recipient: Recipient, currency: str) -> dict[str, str]:
    """The recipient in SEP-9's terms."""
    first_name, _, last_name = recipient.name.partition(" ")
    fields = {
        "first_name": first_name,
        "last_name": last_name or first_name,
        "bank_account_number": recipient.account,
    }
    if currency == "MXN":
        fields["clabe_number"] = recipient.account
    if recipient.bank_code:
        fields["bank_number"] = recipient.bank_code
    return fields
