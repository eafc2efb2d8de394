"""SEP-12."""

from django.core.exceptions import ObjectDoesNotExist
from polaris.integrations import CustomerIntegration
from polaris.models import Transaction

from .models import Customer

SENDER, RECEIVER, WITHDRAWER = "sep31-sender", "sep31-receiver", "sep6"
NAME = ["first_name", "last_name"]
REQUIRED = {SENDER: NAME, RECEIVER: [*NAME, "bank_account_number"], WITHDRAWER: NAME}
NOT_FIELDS = {"id", "account", "memo", "memo_type", "type"}


def find(account, **where):
    return Customer.objects.filter(account=account, **where).first()


def missing(customer, kind):
    if kind not in REQUIRED:
        raise ValueError(f"unknown customer type {kind!r}")
    if customer is None:
        return REQUIRED[kind]
    wanted = list(REQUIRED[kind])
    if customer.last_name == "Papers":
        wanted.append("tax_id")
    if customer.transfers.filter(held=True).exists():
        wanted.append("birth_date")
    return [name for name in wanted if not customer.fields.get(name)]


class Customers(CustomerIntegration):
    def get(self, token, request, params, *args, **kwargs):
        customer = _named_by(params)
        reply = {"id": str(customer.id)} if customer else {}
        # SEP-6 publishes no types, so its clients may name none.
        if names := missing(customer, params["type"] or WITHDRAWER):
            fields = {name: {"type": "string", "description": name.replace("_", " ")} for name in names}
            return reply | {"status": "NEEDS_INFO", "fields": fields}
        return reply | {"status": "ACCEPTED"}

    def put(self, token, request, params, *args, **kwargs):
        customer = _named_by(params) or Customer(account=params["account"], memo=params["memo"])
        customer.fields |= {name: value for name, value in params.items() if name not in NOT_FIELDS}
        customer.save()
        if "birth_date" in customer.fields:
            _release_held(customer)
        return str(customer.id)


def _named_by(params):
    if not params["id"]:
        return find(params["account"], memo=params["memo"])
    if customer := find(params["account"], id=params["id"]):
        return customer
    raise ObjectDoesNotExist("customer not found")


def _release_held(customer):
    waiting = Transaction.objects.filter(
        id__in=customer.transfers.values("transaction_id"), status="pending_customer_info_update"
    )
    waiting.filter(protocol="sep31").update(status="pending_receiver")
    waiting.filter(protocol="sep6").update(status="pending_anchor")
