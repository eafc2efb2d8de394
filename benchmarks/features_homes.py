"""The homes that `features.py` times things in, and what a feature uses up there."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import stellar_sdk as sdk
from starlette.responses import Response

from benchmarks.history import CUSTOMERS, home_with_history
from benchmarks.network import CUSTOMER, Network, until, with_real_settings
from bridge.envelopes import Builder, sdk_asset
from bridge.provisioning import transact
from bridge.signing import LocalSigner
from corridor.api.serving import serving
from corridor.app import Corridor
from corridor.batches.importing import see_through
from corridor.batches.service import confirm_batch, upload_batch
from corridor.customers import create_customer
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit, decide
from corridor.operators.pausing import Resume, list_pauses
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.payouts.views import get_payout
from corridor.plain import Json
from corridor.reconciling.job import reconcile
from corridor.reconciling.views import list_breaks
from corridor.review.queue import Filter, waiting_ids
from corridor.sandbox.home import sandbox_home
from corridor.screening.actions import Deny, SetLimits
from corridor.testnet import fund_customer
from corridor.transfers.creation import TransferRequest, create_transfer
from corridor.treasury.actions import TopUp
from corridor.webhooks.actions import CreateEndpoint, DeleteEndpoint
from corridor.webhooks.endpoints import list_endpoints
from corridor.webhooks.views import list_deliveries
from corridor.worker import work

CLABE = "723123456682660854"
BULK = 10  # So many of the quick things stand for each of a home's size.
WATCHED = "watched"  # A customer whose every payout needs approval.

_AT_ONCE = 100
_OPERATIONS = 100  # The most that a Stellar transaction takes.
_CHANNELS = 100
_NUMBERS = count()


def unique() -> str:
    return f"n{next(_NUMBERS)}"


@dataclass
class Home:
    app: Corridor
    size: int
    names: Json = field(default_factory=dict)  # What the features' commands and addresses refer to.

    async def decide(self, action: Action) -> Json:
        return await decide(self.app, None, action, "a benchmark")


@dataclass(kw_only=True)
class BusyHome(Home):
    """Each method that returns names makes something ready for one call, which is not timed."""

    network: Network

    async def transfer(self) -> str:
        return await create_transfer(self.app, TransferRequest(CUSTOMER, WATCHED, "1", unique()))

    async def unapproved(self) -> Json:
        to: dict[str, Any] = {"name": "Any Recipient", "account": CLABE}
        request = PayoutRequest(customer=WATCHED, route="mxn", amount="2", key=unique(), **to)
        return {"id": await create_payout(self.app, request)}

    async def driven(self) -> Json:
        """A payout that is run from here, as a worker would, since a cancellation waits for one."""
        payout = await self.unapproved()
        await self.app.engine.run(payout["id"], wait=False)
        self.app.shards.in_background(self.app.engine.run(payout["id"]))
        return payout

    async def lacking_details(self) -> Json:
        payout = await self.network.pay(unique(), "Test Info")

        async def is_asked() -> object:
            await self.app.engine.run(payout, wait=False)
            return (await get_payout(self.app, payout))["missing_fields"]

        await until(is_asked)
        return {"id": payout}

    async def all_unapproved(self) -> Json:
        return {"ids": " ".join(each["id"] for each in await times(self.size, self.unapproved))}

    async def in_review(self) -> Json:
        if not (waiting := await self._reviews()):
            return await self.all_in_review()
        return {"id": waiting[0]}

    async def all_in_review(self) -> Json:
        missing = self.size - len(await self._reviews())
        await times(missing, lambda: self.network.pay(unique(), "Test Fail"))
        await self.settle()
        return {"id": (waiting := await self._reviews())[0], "ids": " ".join(waiting)}

    async def open_break(self) -> Json:
        if not (page := await list_breaks(self.app, "open", limit=1)).data:
            await self.make_breaks()
            return await self.open_break()
        return page.data[0]

    async def make_breaks(self) -> None:
        """Deposits that name nobody."""
        app, settings = self.app, self.app.settings
        issuer = sdk.Keypair.from_secret(settings.test_issuer_secret.get_secret_value())
        builder = Builder(settings.network_passphrase, LocalSigner([issuer]), settings.max_fee_stroops)
        payment = sdk.Payment(app.rails.bridge.treasury, sdk_asset(settings.asset(None)), "1")
        for done in range(0, self.size, _OPERATIONS):
            payments = [payment] * min(self.size - done, _OPERATIONS)
            await transact(app.rails.horizon, builder, issuer.public_key, payments)
        await app.rails.bridge.follower.catch_up()
        await reconcile(app)

    async def file(self) -> Json:
        rows = (f"{key},{CUSTOMER},mxn,10,Recipient {key},{CLABE}\n" for key in _keys(BULK * self.size))
        file = self.app.settings.home / "payouts.csv"
        file.write_text("key,customer,route,amount,name,account\n" + "".join(rows))
        return {"file": file}

    async def imported(self) -> Json:
        if "batch" not in self.names:
            self.names["batch"] = await import_file(self.app, (await self.file())["file"])
        return {"batch": self.names["batch"]}

    async def denied(self) -> Json:
        return await self.decide(Deny(name=f"Denied {unique()}"))

    async def unpaused(self) -> Json:
        if await list_pauses(self.app):
            await self.decide(Resume(route="eur"))
        return {}

    async def one_endpoint(self) -> Json:
        for each in (await list_endpoints(self.app))[1:]:
            await self.decide(DeleteEndpoint(id=each["id"]))
        return {}

    async def delivery(self) -> Json:
        return (await list_deliveries(self.app, self.names["endpoint"], limit=1)).data[0]

    async def failed_deliveries(self) -> Json:
        """They would really take days to run out of retries."""
        await self.network.rows("update webhook_deliveries set status = 'failed', due_at = null")
        return {}

    async def settle(self) -> None:
        await work(self.app, until_idle=True)

    async def _reviews(self) -> list[str]:
        return (await waiting_ids(self.app, Filter())).by_shard[0]


@asynccontextmanager
async def busy_home(folder: Path, size: int) -> AsyncIterator[BusyHome]:
    """It has `size` of everything, all really made, and `BULK` times as many transfers and audit lines."""
    async with (
        sandbox_home(folder, ledger_seconds=0.05, channels=1, environment=False) as (sandbox, app),
        with_real_settings(sandbox, app, min(size, _CHANNELS)) as network,
        serving(Response()) as receiver,
    ):
        home = BusyHome(network.app, size, network=network)
        await _stock(home, receiver)
        yield home


@asynccontextmanager
async def old_home(folder: Path, size: int) -> AsyncIterator[Home]:
    """Its payouts are copies, which is quick, but leaves only its books to be read."""
    async with home_with_history(folder, BULK * size) as app:
        yield Home(app, size, {"customer": CUSTOMERS[0]})


async def import_file(app: Corridor, file: Path) -> str:
    batch = (await upload_batch(app, file.name, await asyncio.to_thread(file.read_bytes), None))["id"]
    await confirm_batch(app, batch, None)
    await see_through(app, batch, None, lambda _: None)
    return batch


async def times(number: int, make: Callable[[], Awaitable[Any]]) -> list[Any]:
    made = []
    for done in range(0, number, _AT_ONCE):
        made += await asyncio.gather(*(make() for _ in range(min(number - done, _AT_ONCE))))
    return made


async def _stock(home: BusyHome, receiver: str) -> None:
    app, size = home.app, home.size
    endpoint = await home.decide(CreateEndpoint(url=receiver))
    await create_customer(app, WATCHED)
    await fund_customer(app, WATCHED, "1000000")
    await home.decide(SetLimits(customer=WATCHED, approval_above="1"))
    await home.decide(TopUp(amount="1000000", key="to bear the write-offs"))
    customers = await times(size, lambda: create_customer(app, unique()))
    await times(size, home.denied)
    await times(size, home.unapproved)
    await times(size, lambda: upload_batch(app, "empty.csv", b"key\n", None))
    await commit(
        app, *(Decision("customer.freeze", "a benchmark", None).line(it) for it in _keys(BULK * size))
    )
    transfers = await times(BULK * size, home.transfer)
    payouts = await times(size, lambda: home.network.pay(unique(), f"Recipient {unique()}"))
    await home.all_in_review()
    await home.make_breaks()
    await home.network.rows("analyze")
    home.names |= {"endpoint": endpoint["id"], "receiver": receiver}
    home.names |= {"transfer": transfers[0], "payout": payouts[0], "idle": customers[0].name}


def _keys(number: int) -> list[str]:
    return [unique() for _ in range(number)]
