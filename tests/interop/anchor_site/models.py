from uuid import uuid4

from django.db import models


class Customer(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid4)
    account = models.TextField()
    memo = models.TextField(null=True)
    fields = models.JSONField(default=dict)

    @property
    def last_name(self):
        return self.fields.get("last_name")


class Price(models.Model):
    asset = models.TextField(primary_key=True)
    usdc = models.DecimalField(max_digits=20, decimal_places=7)


class Transfer(models.Model):
    """What the bank is to do for one of Polaris's transactions."""

    transaction_id = models.UUIDField(primary_key=True)
    recipient = models.ForeignKey(Customer, models.PROTECT, related_name="transfers")
    sender = models.ForeignKey(Customer, models.PROTECT, related_name="+", null=True)
    bank_account = models.TextField()
    held = models.BooleanField(default=False)
    times_paid = models.IntegerField(default=0)
