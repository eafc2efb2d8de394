"""The anchors and the far side, on a test network that someone else runs."""

import asyncio
import sqlite3
from pathlib import Path

from stellar_sdk import Asset

from corridor.sandbox.anchor.horizon_client import HorizonClient
from corridor.sandbox.anchor.joining import check_network, open_account, open_trustline, trusts
from corridor.sandbox.anchor.service import anchor_keypair
from corridor.sandbox.anchor.stellar_rail import forget_network
from corridor.sandbox.anchor.terms import ANCHORS, Terms
from corridor.sandbox.anchor_host import AnchorHost
from corridor.sandbox.storage import claim_folder


class AnchorsOnly(AnchorHost):
    """The anchors and the far side, served on loopback while the context is open."""

    def __init__(
        self, folder: Path, horizon_url: str, network_passphrase: str, *, dialect: str = "plain"
    ) -> None:
        super().__init__(folder, dialect)
        self.horizon_url = horizon_url.rstrip("/")
        self.network_passphrase = network_passphrase

    async def _prepare_network(self, database: sqlite3.Connection) -> None:
        horizon = HorizonClient(self._session, self.horizon_url, self.network_passphrase)
        # Before the claim, so that a mistyped passphrase does not spoil a new folder.
        await check_network(horizon)
        claim_folder(database, self._folder, self.network_passphrase)

        await open_account(horizon, self.issuer.public_key)
        # Side by side, since each waits for ledgers; and to the end, so that none is left running.
        joining = (self._join(database, horizon, terms) for terms in ANCHORS)
        for failure in await asyncio.gather(*joining, return_exceptions=True):
            if failure:
                raise failure

    async def _join(self, database: sqlite3.Connection, horizon: HorizonClient, terms: Terms) -> None:
        keypair, usdc = anchor_keypair(database, terms), Asset("USDC", self.issuer.public_key)
        if not trusts(await open_account(horizon, keypair.public_key), usdc):
            # The trustline shows a reset better than the account, which anyone can create again.
            # It is opened last, so a start that is interrupted here comes back here.
            forget_network(database, terms.name, keypair.public_key)
            await open_trustline(horizon, keypair, usdc)
