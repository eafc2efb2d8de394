"""Everything beyond Corridor: the sandbox, the proxies before it, and other people's Stellar accounts."""

import asyncio
import hashlib
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import stellar_sdk as sdk

from corridor.sandbox.server import Sandbox
from tests.corridor.sandbox.client import Client
from tests.simulation.replica import Replica
from tests.simulation.routes import CAPPED, FEE, QUOTING, ROUTES, decimal
from tests.simulation.wires import Wire

MOST_OPERATIONS = 100  # In one transaction.


class Outside:
    def __init__(self, plan):
        self._plan = plan
        self.treasury, self.escrow = (
            sdk.Keypair.from_raw_ed25519_seed(self._secret(name)) for name in ("treasury", "escrow")
        )
        self._issuing = asyncio.Lock()

    @asynccontextmanager
    async def running(self, folder):
        # Room for every channel, and little enough that a few rivals can fill a ledger.
        rivals = self._plan.channels // MOST_OPERATIONS + 1
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            self.sandbox = sandbox = await enter(Sandbox(folder, 0.02, capacity=rivals * MOST_OPERATIONS))
            horizon = await enter(sdk.ServerAsync(sandbox.horizon_url, sdk.AiohttpClient()))
            self.stellar = Client(sandbox, await enter(aiohttp.ClientSession()), horizon)
            self.wires = {
                "horizon": await enter(Wire(sandbox.horizon_url).running()),
                "far side": await enter(Wire(sandbox.far_side_url).running()),
            }
            self.wires["submissions"] = self.wires["horizon"]
            for name, anchor in sandbox.anchors.items():
                self.wires[name] = wire = await enter(Wire(f"http://{anchor.domain}").running())
                # As behind any reverse proxy, the anchor publishes and signs for the proxy's address.
                anchor.domain = anchor._login._domain = wire.domain
                anchor.offers_quotes = name in QUOTING
            self.replica = Replica(self.wires["horizon"])
            self.rivals = await self.stellar.accounts(rivals)
            self.wallet = (await self.stellar.holder("1")).public_key  # Where customers withdraw to.
            yield self

    def settings(self):
        """Corridor's, as they would be written in its files."""
        plan, sandbox = self._plan, self.sandbox
        anchors = {
            name: {"home_domain": each.domain, "protocol": each.protocol}
            for name, each in sandbox.anchors.items()
        }
        anchors[CAPPED]["max_outstanding"] = decimal(plan.cap)
        return {
            "horizon_url": self.wires["horizon"].url,
            "far_side_url": self.wires["far side"].url,
            "network_passphrase": sandbox.network_passphrase,
            "assets": {"USDC": sandbox.issuer.public_key},
            "anchors": anchors,
            "routes": {
                name: {
                    "asset": "USDC",
                    "currency": route.currency,
                    "anchors": list(route.anchors),
                    "fee": decimal(FEE),
                    "leaves_hub": route.leaves_hub,
                    "deadline_seconds": plan.deadline_seconds,
                    # Off the hub no payment prompts a look, so the first has to come within the run.
                    "return_seconds": 600 if route.leaves_hub else 7 * 24 * 3600,
                }
                for name, route in ROUTES.items()
            },
            "lease_seconds": plan.lease_seconds,
            "envelope_seconds": plan.envelope_seconds,
            "horizon_poll_seconds": plan.ledger_seconds / 2,
            "deposit_poll_seconds": 1,
            "hash_key": self._secret("hash key").hex(),
            "channel_seed": self._secret("channels").hex(),
            "treasury_secret": self.treasury.secret,
            "escrow_secret": self.escrow.secret,
        }

    async def deposit(self, deposit_id, amount):
        address = sdk.MuxedAccount(self.treasury.public_key, deposit_id)
        async with self._issuing:
            payment = sdk.Payment(address, self.stellar.usdc, decimal(amount))
            await self.stellar.send(self.sandbox.issuer, payment, fee=10**6)

    async def ledgers(self, count):
        """Wait until this many more have closed."""
        last = await self.stellar.latest_ledger() + count
        while await self.stellar.latest_ledger() < last:  # noqa: ASYNC110
            await asyncio.sleep(self.sandbox.ledger_seconds)

    def orders(self):
        return [order for anchor in self.sandbox.anchors.values() for order in anchor.orders()]

    def _secret(self, name):
        return hashlib.sha256(f"simulation {self._plan.seed} {name}".encode()).digest()
