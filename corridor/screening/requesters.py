"""Who asks for a payout or a transfer on the command line."""

from corridor.app import Corridor
from corridor.operators.copies import spread_users
from corridor.operators.people import Credentials, Vouched, sign_in


async def requester(app: Corridor, credentials: Credentials | None) -> Vouched | None:
    """Nobody need sign in, unless it then turns out to need a second person."""
    if credentials is None:
        return None
    await spread_users(app)
    return Vouched(await sign_in(app.shards.any_from(app).database, credentials), via="command line")
