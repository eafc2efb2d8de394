"""What the checks need from an adapter's author, and the means by which they try the adapter."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

import aiohttp
from aiohttp.connector import Connection

from anchors.interface import Anchor, AnchorError, Instructions, NotReady, Order, OrderRequest, Stage
from ledger import Asset

Result = TypeVar("Result")
Fault = Callable[[aiohttp.ClientResponse], None]


class Nonconforming(AssertionError):
    """The adapter does not keep the contract of `Anchor`."""


def require(holds: object, rule: str) -> None:
    if not holds:
        raise Nonconforming(rule)


@dataclass(frozen=True, kw_only=True)
class Bench:
    """A partner's test system. The checks open and fund real orders on it."""

    connect: Callable[[aiohttp.ClientSession], Anchor]  # A new adapter each time, as a new process has.
    request: OrderRequest  # One that is delivered.
    refused: OrderRequest  # One that is turned down before funding.
    failing: OrderRequest  # One that is taken and funded, and then fails.
    pay: Callable[[Instructions, Asset, int], Awaitable[object]]
    count_orders: Callable[[], Awaitable[int]]  # By the partner's own records.
    patience_seconds: float = 30

    @asynccontextmanager
    async def adapter(self, fault: Fault | None = None) -> AsyncIterator[Anchor]:
        """`fault` meets each reply once the partner has acted, and before the adapter sees it."""

        class Reply(aiohttp.ClientResponse):
            async def start(self, connection: Connection) -> aiohttp.ClientResponse:
                await super().start(connection)
                if fault:
                    fault(self)
                return self

        async with aiohttp.ClientSession(response_class=Reply) as session:
            anchor = self.connect(session)
            require(isinstance(anchor, Anchor), "an adapter must be an anchors.Anchor")
            try:
                yield anchor
            finally:
                await anchor.close()
            require(not session.closed, "the session is shared, and an adapter must leave it open")

    async def opened(self, anchor: Anchor, request: OrderRequest) -> str:
        """Waits while the partner checks the people."""
        deadline = time.monotonic() + self.patience_seconds
        while True:
            try:
                return await anchor.open_order(request)
            except NotReady:
                require(time.monotonic() < deadline, "open_order must not raise NotReady for ever")
            await asyncio.sleep(0.05)

    async def follow(
        self, anchor: Anchor, order_id: str, request: OrderRequest, until: Callable[[Order], bool], goal: str
    ) -> Order:
        deadline = time.monotonic() + self.patience_seconds
        while not until(order := await anchor.order(order_id)):
            ended = order.stage in (Stage.DELIVERED, Stage.FAILED)
            require(not ended and time.monotonic() < deadline, f"{goal}, but it is {order.stage}")
            if order.stage is Stage.NEEDS_INFO:
                given = await outcome(anchor.provide(order_id, request))
                require(given is None or isinstance(given, NotReady), f"{goal}, but provide says: {given}")
            await asyncio.sleep(0.05)
        return order

    async def ready(self, anchor: Anchor, order_id: str, request: OrderRequest) -> tuple[Order, Instructions]:
        goal = "an unfunded order must come to await funds, with instructions"
        order = await self.follow(
            anchor,
            order_id,
            request,
            lambda it: it.stage is Stage.AWAITING_FUNDS and bool(it.instructions),
            goal,
        )
        if order.instructions is None:
            raise Nonconforming(goal)
        return order, order.instructions

    async def fund_until(self, anchor: Anchor, request: OrderRequest, end: Stage) -> tuple[str, Order]:
        order_id = await self.opened(anchor, request)
        _, instructions = await self.ready(anchor, order_id, request)
        await self.pay(instructions, request.asset, request.amount)
        goal = f"the funded order must end as {end}"
        return order_id, await self.follow(anchor, order_id, request, lambda it: it.stage is end, goal)


async def outcome(call: Awaitable[Result]) -> Result | AnchorError:
    try:
        return await call
    except AnchorError as error:
        return error
    except Exception as error:
        raise Nonconforming(f"an adapter may raise only AnchorErrors, not {type(error).__name__}") from error
