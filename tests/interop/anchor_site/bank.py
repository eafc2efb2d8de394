"""What becomes of an order once Polaris has seen its payment."""

from decimal import Decimal

from polaris.integrations import RailsIntegration

from .models import Transfer
from .prices import price_of


class Bank(RailsIntegration):
    def execute_outgoing_transaction(self, transaction, *args, **kwargs):
        transfer = Transfer.objects.get(transaction_id=transaction.id)
        recipient = transfer.recipient
        # Polaris matches a payment by its memo, whatever the amount.
        if transaction.amount_in != transaction.amount_expected or recipient.last_name == "Fail":
            transaction.status = "error"
        elif recipient.last_name == "Late" and "birth_date" not in recipient.fields:
            transfer.held = True
            transaction.status = "pending_customer_info_update"
        else:
            _convert(transaction)
            transfer.times_paid += 1
            transaction.status = "pending_external"
        transfer.save()
        transaction.save()

    def poll_outgoing_transactions(self, transactions, *args, **kwargs):
        # Polaris saves a transaction once more after executing it, which would undo its completion.
        return list(transactions.filter(pending_execution_attempt=False))


def _convert(transaction):
    transaction.amount_fee = Decimal(0)
    quote = transaction.quote
    if quote is None:
        transaction.amount_out = transaction.amount_in
        return
    if quote.type == "indicative":
        quote.price = price_of(quote.buy_asset)
        quote.buy_amount = round(transaction.amount_in / quote.price, 2)
        quote.save()
    transaction.amount_out, transaction.fee_asset = quote.buy_amount, quote.sell_asset
