"""SEP-38."""

from datetime import timedelta

from django.utils import timezone
from polaris.integrations import QuoteIntegration

from .models import Price

QUOTES_LAST = timedelta(minutes=10)


def price_of(asset):
    return Price.objects.get(asset=asset).usdc


class Prices(QuoteIntegration):
    def get_prices(self, token, request, sell_asset, sell_amount, buy_assets, *args, **kwargs):
        return [price_of(each.asset_identification_format) for each in buy_assets]

    def get_price(self, token, request, sell_asset, buy_asset, *args, **kwargs):
        return price_of(buy_asset.asset_identification_format)

    def post_quote(self, token, request, quote, *args, **kwargs):
        quote.price = price_of(quote.buy_asset)
        quote.expires_at = timezone.now() + QUOTES_LAST
        if quote.requested_expire_after and quote.requested_expire_after > quote.expires_at:
            raise ValueError("no quote lasts that long")
        return quote
