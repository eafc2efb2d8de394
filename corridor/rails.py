"""The outside world as the settings describe it: Stellar, the anchors, the far side."""

from contextlib import AsyncExitStack

import aiohttp
from sqlalchemy.ext.asyncio import AsyncEngine

from anchors import Anchor, Unavailable
from anchors.sep6 import Sep6Anchor
from anchors.sep10 import Identity
from anchors.sep31 import Sep31Anchor
from bridge.bookkeeping import Bookkeeper
from bridge.far_side import FarSide
from bridge.horizon import Horizon
from bridge.http import JsonServer
from bridge.mover import Bridge
from corridor.anchor_gate import AnchorGate
from corridor.customers import owners_of
from corridor.errors import CorridorError
from corridor.keys import Keys
from corridor.payouts.anchor_records import AnchorRecords
from corridor.plug_ins import plug_in
from corridor.routes import AnchorSettings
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
        records = AnchorRecords(database)
        cleanup.push_async_callback(records.close)
        self.anchors = {
            name: _anchor(name, each, session, identity, records) for name, each in settings.anchors.items()
        }
        self._gates = {name: AnchorGate(name, each) for name, each in self.anchors.items()}
        for anchor in self.anchors.values():
            cleanup.push_async_callback(anchor.close)

    def gate(self, name: str) -> AnchorGate:
        if name not in self._gates:
            raise Unavailable(f"{name} is no longer in corridor.toml")
        return self._gates[name]


def _anchor(
    name: str,
    settings: AnchorSettings,
    session: aiohttp.ClientSession,
    identity: Identity,
    records: AnchorRecords,
) -> Anchor:
    if settings.adapter is not None:
        adapter = plug_in("adapter", settings.adapter, name=name, options=settings.options, session=session)
        if not isinstance(adapter, Anchor):
            raise CorridorError(f"the adapter {settings.adapter} is not an `anchors.Anchor`")
        return adapter
    return (Sep6Anchor if settings.protocol == "sep6" else Sep31Anchor)(
        session,
        name,
        str(settings.home_domain),
        identity,
        pinned_key=settings.signing_key,
        funding_method=settings.funding_method,
        field_names=settings.field_names,
        claim_record=records.claim,
    )
