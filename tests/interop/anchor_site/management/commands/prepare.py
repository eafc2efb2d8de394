"""Fill an empty database: the tables, USDC, and the two currencies that it buys."""

import os

from django.core.management import BaseCommand, call_command
from polaris import settings
from polaris.models import Asset, DeliveryMethod, ExchangePair, OffChainAsset

from ...models import Price

# Polaris documents three-letter country codes, where SEP-38 now has two.
CURRENCIES = [("MXN", "MEX", "SPEI", "0.058"), ("EUR", "DEU,FRA", "SEPA", "1.08")]


class Command(BaseCommand):
    def handle(self, *args, **options):
        call_command("migrate", run_syncdb=True, verbosity=0)
        usdc = Asset.objects.create(
            code="USDC",
            issuer=os.environ["USDC_ISSUER"],
            distribution_seed=os.environ["DISTRIBUTION_SEED"],
            significant_decimals=7,
            deposit_enabled=False,
            sep6_enabled=True,
            sep31_enabled=True,
            sep38_enabled="sep-38" in settings.ACTIVE_SEPS,
        )
        for code, countries, rail, price in CURRENCIES:
            currency = OffChainAsset.objects.create(
                scheme="iso4217", identifier=code, country_codes=countries
            )
            currency.delivery_methods.add(
                DeliveryMethod.objects.create(type="buy", name=rail, description="a bank transfer")
            )
            name = currency.asset_identification_format
            ExchangePair.objects.create(sell_asset=usdc.asset_identification_format, buy_asset=name)
            Price.objects.create(asset=name, usdc=price)
