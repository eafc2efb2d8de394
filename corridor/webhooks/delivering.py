from corridor.app import Corridor


async def keep_delivering(shard: Corridor) -> None:
    pass


async def deliver_those_due(shard: Corridor) -> None:
    pass
