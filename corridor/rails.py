"""The outside world as the settings describe it: Stellar, the anchors, the far side."""

from contextlib import AsyncExitStack

import aiohttp
from sqlalchemy.ext.asyncio import AsyncEngine

from anchors import Anchor
from anchors.sep10 import Identity
from anchors.sep31 import Sep31Anchor
from bridge.bookkeeping import Bookkeeper
from bridge.far_side import FarSide
from bridge.horizon import Horizon
from bridge.http import JsonServer
from bridge.mover import Bridge
from corridor.customers import owners_of
from corridor.keys import Keys
from corridor.settings import Settings, required


class Rails:
    def __init__(
        self, settings: Settings, database: AsyncEngine, company_id: int, cleanup: AsyncExitStack
    ) -> None:
        network = required(settings.network_passphrase, "network_passphrase")
        self.keys = keys = Keys(settings)
        self.signer = keys.signer

        # Limited by host, so that a slow anchor takes no connection from Horizon.
        connector = aiohttp.TCPConnector(limit=0, limit_per_host=64)
        self.session = session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar()
        )
        cleanup.push_async_callback(session.close)

        self.horizon = Horizon(session, required(settings.horizon_url, "horizon_url"), network)
        self.bridge = Bridge(
            database,
            self.horizon,
            self.signer,
            Bookkeeper(keys.treasury, keys.escrow, settings.all_assets, owners_of, str(company_id)),
            max_fee=settings.max_fee_stroops,
            poll_seconds=settings.horizon_poll_seconds,
            envelope_seconds=settings.envelope_seconds,
        )
        cleanup.push_async_callback(self.bridge.close)

        far_url = settings.far_side_url
        self.far_side = FarSide(JsonServer(session, "the far side", far_url)) if far_url else None
        identity = Identity(keys.treasury, network, self.signer.sign)
        self.anchors: dict[str, Anchor] = {}
        for name, each in settings.anchors.items():
            self.anchors[name] = anchor = Sep31Anchor(
                session, name, each.home_domain, identity, pinned_key=each.signing_key
            )
            cleanup.push_async_callback(anchor.close)
