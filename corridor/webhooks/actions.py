"""What people and programs do to endpoints and deliveries. None moves money, so one person is enough."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from yarl import URL

from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.operators.audit import Decision
from corridor.operators.copies import spread_users
from corridor.operators.decisions import Action, commit
from corridor.operators.people import Vouched
from corridor.plain import Json
from corridor.webhooks.endpoints import among, get_endpoint, save, secret_of, shown
from corridor.webhooks.feed import filters_of, in_range
from corridor.webhooks.views import get_delivery
from ledger.batching import Write, run_alone

USUAL_OVERLAP_SECONDS = 24 * 3600
LONGEST_OVERLAP_SECONDS = 30 * 24 * 3600
_AT_ONCE = 5000

_REQUEUE = "update webhook_deliveries d set status = 'pending', due_at = now(), failures = 0"
_REQUEUE_ONE = f"{_REQUEUE} from jsonb_to_recordset(%s) r (id bigint) where d.id = r.id"
_REQUEUE_FAILED = f"""
    {_REQUEUE} where id = any(array(
        select id from webhook_deliveries
        where endpoint_id = :endpoint and status = 'failed' and created_at >= :since
        order by created_at limit {_AT_ONCE} for no key update
    )) returning id
"""


@dataclass(frozen=True, kw_only=True)
class WebhookAction(Action):
    alone = True

    async def shard(self, app: Corridor) -> Corridor:
        """The same for everybody, so that two changes at once take turns."""
        return app.shards.any_from(app.shards.all[0])

    async def by_key(self, app: Corridor, who: Vouched) -> Json:
        """Its scope is all that a key needs for these, even if it is nobody's."""
        await spread_users(app)  # The audit log names a user, and this finds out which shards are down.
        decision = Decision(self.action, "asked for through the API", who.name, via=who.via)
        return await self.carry_out(await self.shard(app), decision)


@dataclass(frozen=True, kw_only=True)
class CreateEndpoint(WebhookAction):
    action = "webhook.create"
    url: str
    types: Sequence[str] = ()

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        types, url = filters_of(self.types), await _admitted(app, self.url)
        new: Json = {"id": str(uuid4()), "url": url, "types": types, "enabled": True, "salt": _salt()}
        line = decision.line(new["id"], host=URL(url).host, types=types)  # A path may hold a token.
        endpoint = await save(
            app,
            lambda _, now: (new | {"created_at": now, "types_since": now, "old_secret_until": None}, line),
        )
        return _with_secret(app, endpoint)


@dataclass(frozen=True, kw_only=True)
class _OnEndpoint(WebhookAction):
    id: str

    async def _change(
        self, app: Corridor, decision: Decision, changes: Callable[[Json, datetime], Json], **details: object
    ) -> Json:
        def change(endpoints: list[Json], now: datetime) -> tuple[Json, Write]:
            endpoint = among(endpoints, self.id)
            return endpoint | changes(endpoint, now), decision.line(endpoint["id"], **details)

        return await save(app, change)


@dataclass(frozen=True, kw_only=True)
class ChangeEndpoint(_OnEndpoint):
    """What is None stays as it is."""

    action = "webhook.change"
    url: str | None = None
    types: Sequence[str] | None = None
    enabled: bool | None = None

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        given: Json = {} if self.enabled is None else {"enabled": self.enabled}
        if self.types is not None:
            given["types"] = filters_of(self.types)
        details = dict(given)
        if self.url is not None:
            given["url"] = await _admitted(app, self.url)
            details["host"] = URL(given["url"]).host

        def changes(_: Json, now: datetime) -> Json:
            return given | ({"types_since": now} if "types" in given else {})

        return shown(await self._change(app, decision, changes, **details))


@dataclass(frozen=True, kw_only=True)
class RotateSecret(_OnEndpoint):
    """During the overlap, each request is signed with the new secret and with the one before it."""

    action = "webhook.rotate"
    overlap_seconds: int = USUAL_OVERLAP_SECONDS

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        if not 0 <= self.overlap_seconds <= LONGEST_OVERLAP_SECONDS:
            raise CorridorError(f"the overlap must be from 0 to {LONGEST_OVERLAP_SECONDS} seconds")

        def changes(endpoint: Json, now: datetime) -> Json:
            until = now + timedelta(seconds=self.overlap_seconds) if self.overlap_seconds else None
            return {"salt": _salt(), "old_salt": endpoint["salt"], "old_secret_until": until}

        endpoint = await self._change(app, decision, changes, overlap_seconds=self.overlap_seconds)
        return _with_secret(app, endpoint)


@dataclass(frozen=True, kw_only=True)
class DeleteEndpoint(_OnEndpoint):
    action = "webhook.delete"

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        endpoint = await self._change(app, decision, lambda _, now: {"deleted_at": now})
        return {"id": endpoint["id"], "deleted": True}


@dataclass(frozen=True, kw_only=True)
class RedeliverFailed(_OnEndpoint):
    action = "webhook.redeliver_failed"
    since: str  # An ISO 8601 time.

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        endpoint = (await get_endpoint(app, self.id))["id"]
        since, queued = in_range(datetime.fromisoformat(self.since)), 0
        await commit(app, decision.line(endpoint, since=since))
        while True:
            answers = await app.shards.ask_all(
                lambda shard: run_alone(shard.database, _REQUEUE_FAILED, endpoint=endpoint, since=since)
            )
            counts = [len(each) for each in answers.by_shard.values()]
            queued += sum(counts)
            if max(counts) < _AT_ONCE:
                return {"queued": queued, "unreachable_shards": answers.unreachable}


@dataclass(frozen=True, kw_only=True)
class Redeliver(WebhookAction):
    """Whatever became of it, it is sent now, and has all its retries again."""

    action = "webhook.redeliver"
    delivery: int

    async def shard(self, app: Corridor) -> Corridor:
        return app.shards.of_row(self.delivery)

    async def carry_out(self, app: Corridor, decision: Decision) -> Json:
        endpoint = (await get_delivery(app, self.delivery))["endpoint"]
        line = decision.line(endpoint, delivery=self.delivery)
        await commit(app, Write(_REQUEUE_ONE, {"id": self.delivery}), line)
        return await get_delivery(app, self.delivery)


async def _admitted(app: Corridor, url: str) -> str:
    from corridor.webhooks.targets import Targets  # It loads aiohttp, which is slow to import.

    return await Targets(app.settings).admit(url)


def _salt() -> str:
    """Random, since a count of rotations could come round again after a restore."""
    return secrets.token_hex(16)


def _with_secret(app: Corridor, endpoint: Json) -> Json:
    return shown(endpoint) | {"secret": secret_of(app, endpoint["id"], endpoint["salt"])}
