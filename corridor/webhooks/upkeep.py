"""What a worker does now and then: fetch changes to endpoints, and keep the delivery log bounded."""

import asyncio
from itertools import count

import structlog
from sqlalchemy.exc import SQLAlchemyError

from corridor.app import Corridor
from corridor.shards import ShardDown
from corridor.webhooks.endpoints import fetch_changes
from ledger.batching import run_alone

log = structlog.get_logger()

_PAUSE_SECONDS = 5
_PRUNE_EVERY = 60  # Pauses.
_AT_ONCE = 2000

# All of a deleted endpoint's, and the others once they have long been over.
_PRUNE = f"""
    delete from webhook_deliveries where id = any(array(
        select old.id from webhook_endpoints w, unnest(array['pending', 'delivered', 'failed']) wanted,
        coalesce(w.deleted_at + interval '1 day', now() - make_interval(days => :days)) before, lateral (
            select id from webhook_deliveries
            where endpoint_id = w.id and status = wanted and created_at < before
              and (w.deleted_at is not null or attempted_at < before)
            order by created_at limit {_AT_ONCE} for update skip locked
        ) old
        where w.deleted_at is not null or wanted <> 'pending'
    )) returning id
"""


async def keep_up(shard: Corridor) -> None:
    for turn in count(1):
        try:
            await fetch_changes(shard)
            if turn % _PRUNE_EVERY == 0:
                await prune(shard)
        except (SQLAlchemyError, ShardDown) as error:
            log.warning("could not keep webhooks up", error=type(error).__name__)
        await asyncio.sleep(_PAUSE_SECONDS)


async def prune(shard: Corridor) -> None:
    while await run_alone(shard.database, _PRUNE, days=shard.settings.webhooks.keep_days):
        pass
