"""Keeping the delivery log bounded. Events themselves are kept for ever."""

import asyncio

import structlog
from sqlalchemy.exc import SQLAlchemyError

from corridor.app import Corridor
from ledger.batching import run_alone

log = structlog.get_logger()

_PAUSE_SECONDS = 300
_AT_ONCE = 2000

# All of a deleted endpoint's, and those delivered long ago. One that failed waits to be redelivered.
_PRUNE = f"""
    delete from webhook_deliveries where id = any(array(
        select old.id from webhook_endpoints w, unnest(array['pending', 'delivered', 'failed']) wanted,
        coalesce(w.deleted_at + interval '1 day', now() - make_interval(days => :days)) before, lateral (
            select id from webhook_deliveries
            where endpoint_id = w.id and status = wanted and created_at < before
              and (w.deleted_at is not null or attempted_at < before)
            order by created_at limit {_AT_ONCE} for update skip locked
        ) old
        where w.deleted_at is not null or wanted = 'delivered'
    )) returning id
"""


async def keep_pruning(shard: Corridor) -> None:
    while True:
        try:
            await prune(shard)
        except SQLAlchemyError as error:
            log.warning("could not prune the delivery log", error=type(error).__name__)
        await asyncio.sleep(_PAUSE_SECONDS)


async def prune(shard: Corridor) -> None:
    while await run_alone(shard.database, _PRUNE, days=shard.settings.webhooks.keep_days):
        pass
