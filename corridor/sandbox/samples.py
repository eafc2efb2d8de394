"""What the console of a new sandbox begins with: payouts in every state, and a break.

They are real payouts, of customers of their own, so a worker must be running in this process.
"""

import asyncio
from collections.abc import Awaitable, Callable
from decimal import Decimal
from typing import Any

import stellar_sdk as sdk
import structlog

from bridge import Movement, MovementFailed
from bridge.envelopes import Builder, sdk_asset
from bridge.provisioning import transact
from bridge.signing import LocalSigner
from corridor.app import Corridor
from corridor.console.sessions import open_link
from corridor.customers import create_customer, list_customers
from corridor.explaining import explain
from corridor.keys import keypair
from corridor.operators.audit import Decision
from corridor.operators.decisions import Action, commit
from corridor.operators.payouts import CancelPayout
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.payouts.outcomes import watch
from corridor.payouts.views import get_payout
from corridor.reconciling.job import reconcile
from corridor.review.evidence import show_review
from corridor.review.resolving import Resolution, Resolve
from corridor.saga import Status
from corridor.screening.actions import SetLimits

log = structlog.get_logger()

_MARKET, _PAYROLL = "sample-market", "sample-payroll"
_ACCOUNTS = {"mxn": ("646180157000000004", None), "ngn": ("0000014579", "011")}
_WAIT_SECONDS = 3  # Then the rest goes on in the background.
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 600


async def prepare_console(app: Corridor, url: str) -> str:
    """Returns a link that signs in once, as nobody."""
    if not (await list_customers(app, limit=1)).data:
        try:
            await _open_the_books(app)
        except Exception as error:  # Such as a home whose settings were edited before its first start.
            _give_up(error)
        else:
            await asyncio.wait([app.shards.in_background(_pay_out(app))], timeout=_WAIT_SECONDS)
    return url + await open_link(app, None)


async def _open_the_books(app: Corridor) -> None:
    """Balances, the capital to bear a write-off, and a deposit that names nobody, which makes the break."""
    market, payroll = [await create_customer(app, each, shard=app.shard) for each in (_MARKET, _PAYROLL)]
    issuer, bridge = keypair(app.settings.test_issuer_secret, "test_issuer_secret"), app.rails.bridge
    amounts = {
        market.deposit_id: "12000",
        payroll.deposit_id: "30000",
        app.identities.company_id: "500",
        None: "42",
    }
    payments = [
        sdk.Payment(sdk.MuxedAccount(bridge.treasury, owner), sdk_asset(app.settings.asset("USDC")), amount)
        for owner, amount in amounts.items()
    ]
    builder = Builder(
        app.rails.horizon.network_passphrase, LocalSigner([issuer]), app.settings.max_fee_stroops
    )
    await bridge.follower.until_it_has(
        await transact(app.rails.horizon, builder, issuer.public_key, payments)
    )
    await _decide(app, SetLimits(customer=_PAYROLL, asset="USDC", approval_above="5000"))
    await reconcile(app)


async def _pay_out(app: Corridor) -> None:
    log.info("making sample payouts: the warnings that follow are theirs")
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS), asyncio.TaskGroup() as tasks:
            for sample in (
                _create(app, "delivered", "1250", "Sample Supplier"),
                _create(app, "delivered-off-hub", "480.50", "Sample Workshop", "ngn"),
                _create(app, "delivered-wages", "3200", "Sample Contractor", customer=_PAYROLL),
                _create(app, "needs-approval", "7500", "Sample Agency", customer=_PAYROLL),
                _create(app, "needs-details", "310", "Test Info"),
                _create(app, "refused", "95", "Test Refuse"),
                _create(app, "review-failed", "220", "Test Fail"),
                _create(app, "review-refunded", "640", "Test Refund", "ngn"),
                _cancelled(app),
                _refunded(app),
                _written_off(app),
                _returned(app),
                _stuck(app),
            ):
                tasks.create_task(sample)
    except Exception as error:
        _give_up(error)


async def _cancelled(app: Corridor) -> None:
    await _decide(app, CancelPayout(payout=await _create(app, "cancelled", "180", "Test Info")))


async def _refunded(app: Corridor) -> None:
    payout_id = await _create(app, "refunded", "875", "Test Refund")
    await app.engine.at_rest(payout_id)
    await _until(lambda: show_review(app, payout_id), lambda review: Decimal(review.get("refunded") or 0))
    await _decide(app, Resolve(resolution=Resolution.REFUNDED, ids=[payout_id]))


async def _written_off(app: Corridor) -> None:
    payout_id = await _create(app, "written-off", "60", "Test Fail")
    await app.engine.at_rest(payout_id)
    await _decide(app, Resolve(resolution=Resolution.WRITE_OFF, ids=[payout_id]))


async def _returned(app: Corridor) -> None:
    payout_id = await _create(app, "returned", "415", "Test Return")
    await app.engine.at_rest(payout_id)

    async def look() -> dict[str, Any]:
        await commit(app, watch(payout_id, in_seconds=0))
        return await get_payout(app, payout_id)

    await _until(look, lambda payout: payout["return"])


async def _stuck(app: Corridor) -> None:
    """Its fault is put in here, since a real one, such as a full trustline, would hit everybody."""
    reference, move = app.identities.reference("payout", _MARKET, "sample-stuck"), app.rails.bridge.move

    async def move_all_but_its_way_back(movement: Movement, *arguments: Any, **options: Any) -> Any:
        if (movement.reference, movement.kind) == (reference, "bridge.refund"):
            raise MovementFailed("this sample's way back was made to fail, and will work when it is retried")
        return await move(movement, *arguments, **options)

    app.rails.bridge.move = move_all_but_its_way_back  # type: ignore[method-assign]
    try:
        payout_id = await _create(app, "stuck", "350", "Test Refuse", "ngn")

        async def hurry() -> Status:
            await app.engine.signal(payout_id)
            return (await app.engine.view(payout_id)).status

        await _until(hurry, lambda status: status not in (Status.RUNNING, Status.COMPENSATING))
    finally:
        del app.rails.bridge.move


async def _create(
    app: Corridor, key: str, amount: str, name: str, route: str = "mxn", customer: str = _MARKET
) -> str:
    account, bank_code = _ACCOUNTS[route]
    request = PayoutRequest(
        customer=customer,
        route=route,
        amount=amount,
        key=f"sample-{key}",
        name=name,
        account=account,
        bank_code=bank_code,
    )
    return await create_payout(app, request)


async def _decide(app: Corridor, action: Action) -> None:
    """Past the sign-in, since the first user may be added while the samples are still being made."""
    await (await action.prepare(app)).carry_out(app, Decision(action.action, "a sample", None, via="sandbox"))


async def _until(read: Callable[[], Awaitable[Any]], accept: Callable[[Any], object]) -> None:
    while not accept(await read()):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)


def _give_up(error: Exception) -> None:
    log.warning("not all samples could be made", cause=explain(error) or type(error).__name__)
