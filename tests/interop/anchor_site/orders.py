"""Which orders are taken, in SEP-31 and SEP-6."""

import os

from polaris.integrations import SEP31ReceiverIntegration, WithdrawalIntegration

from .customers import RECEIVER, SENDER, WITHDRAWER, find, missing
from .models import Transfer

REFUSAL = "the bank does not serve this recipient"


class Remittances(SEP31ReceiverIntegration):
    def info(self, request, asset, lang=None, *args, **kwargs):
        return {
            "fields": {"transaction": {}},
            "sep12": {
                "sender": {"types": {SENDER: {"description": "whoever pays"}}},
                "receiver": {"types": {RECEIVER: {"description": "the holder of a bank account"}}},
            },
        }

    def valid_sending_anchor(self, token, request, public_key, *args, **kwargs):
        return public_key == os.environ["PARTNER_ACCOUNT"]

    def process_post_request(self, token, request, params, transaction, *args, **kwargs):
        sender = find(token.account, id=params["sender_id"])
        recipient = find(token.account, id=params["receiver_id"])
        for customer, kind in ((sender, SENDER), (recipient, RECEIVER)):
            if missing(customer, kind):
                return {"error": "customer_info_needed", "type": kind}
        if recipient.last_name == "Refuse":
            return {"error": REFUSAL}
        account = recipient.fields["bank_account_number"]
        Transfer.objects.create(
            transaction_id=transaction.id, recipient=recipient, sender=sender, bank_account=account
        )
        return None


def withdrawal_types(request, asset, lang=None, exchange=False, *args, **kwargs):
    fields = {"dest": {"description": "IBAN"}, "dest_extra": {"description": "BIC", "optional": True}}
    return {"types": {"bank_account": {"fields": fields}}}


class Withdrawals(WithdrawalIntegration):
    def process_sep6_request(self, token, request, params, transaction, *args, **kwargs):
        if params["type"] != "bank_account":
            raise ValueError("'type' must be bank_account")
        recipient = find(token.muxed_account or token.account, memo=token.memo and str(token.memo))
        if names := missing(recipient, WITHDRAWER):
            return {"type": "non_interactive_customer_info_needed", "fields": names}
        if recipient.last_name == "Refuse":
            raise ValueError(REFUSAL)
        Transfer.objects.create(
            transaction_id=transaction.id, recipient=recipient, bank_account=params["dest"]
        )
        return {}
