"""A shard that missed a change to the users gets it before anybody is let in."""

from corridor.app import Corridor
from corridor.company_rows import level_copies


async def spread_users(app: Corridor) -> None:
    await level_copies(app, "users")
