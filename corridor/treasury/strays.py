"""Money in suspense: it has arrived, and nobody knows yet whose it is."""

from typing import TYPE_CHECKING

from bridge.history import SeenPayment, payments_named
from bridge.movement import source_tag
from corridor.errors import CorridorError
from corridor.identities import source_id
from corridor.payouts.refunds import fundings_named_by

if TYPE_CHECKING:
    from corridor.app import Corridor


async def one_payment(app: "Corridor", name: str) -> SeenPayment:
    await app.rails.bridge.follower.catch_up()
    async with app.database.connect() as connection:
        found = await payments_named(connection, name)
    if not found:
        where = f" of shard {app.shard}: give its --shard" if len(app.shards.all) > 1 else ""
        raise CorridorError(f"no payment {name[:80]!r} has touched the treasury or the escrow{where}")
    if len(found) > 1:
        raise CorridorError(f"that transaction has {len(found)} payments: name one, such as {found[0].id}")
    return found[0]


def return_reference(app: "Corridor", payment: SeenPayment) -> str:
    """From the payment alone, so that it goes back once under whatever key it is asked for."""
    return app.identities.reference("return", "", payment.id)


async def require_stray(app: "Corridor", payment: SeenPayment) -> None:
    if payment.claim != "suspense":
        raise CorridorError(
            f"payment {payment.id} is not in suspense, but booked as {payment.claim or 'nothing'}"
        )
    async with app.database.connect() as connection:
        for each in await fundings_named_by(connection, payment):
            if each.anchor == payment.sender and each.is_open:
                raise CorridorError(
                    f"payment {payment.id} is the refund of payout {each.payout}: resolve that"
                )


async def require_still_here(app: "Corridor", payment: SeenPayment) -> None:
    """A restored database may have forgotten that it was sent back."""
    bridge, tag = app.rails.bridge, source_tag(source_id(return_reference(app, payment)))
    if found := await bridge.find(bridge.accounts[payment.receiver], tag):
        raise CorridorError(f"payment {payment.id} was returned in transaction {found[0].transaction}")
