from django.apps import AppConfig


class AnchorSite(AppConfig):
    name = "anchor_site"

    def ready(self):
        # These import models, which Django allows only now.
        from polaris.integrations import register_integrations

        from .bank import Bank
        from .customers import Customers
        from .orders import Remittances, Withdrawals, withdrawal_types
        from .prices import Prices

        register_integrations(
            customer=Customers(),
            quote=Prices(),
            sep31_receiver=Remittances(),
            withdrawal=Withdrawals(),
            sep6_info=withdrawal_types,
            rails=Bank(),
        )
