"""`corridor webhook` and `corridor event`"""

from enum import StrEnum
from typing import Annotated

import typer

from corridor.cli.deciding import Reason, User, decide
from corridor.cli.printing import print_list, print_page, print_record
from corridor.cli.running import AsJson, Id, Limit, group, with_corridor
from corridor.cli.times import From, Until

commands = group("The servers that events are posted to.")
events = group("What has happened to payouts, transfers and batches.")

_ATTEMPT = ["at", "status", "milliseconds", "cause"]

Delivery = Annotated[int, typer.Argument(metavar="DELIVERY", min=1, max=2**62)]
Types = Annotated[
    list[str] | None, typer.Option("--type", help="Such as payout.delivered or 'payout.*'. May be repeated.")
]


class Status(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


@commands.command()
def create(
    url: str,
    types: Types = None,
    reason: Reason = "a new endpoint",
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Add an endpoint, and show its secret this once."""
    from corridor.webhooks.actions import CreateEndpoint

    decide(CreateEndpoint(url=url, types=types or ()), user, reason, as_json)


@commands.command("list")
def list_endpoints(as_json: AsJson = False) -> None:
    """List the endpoints, oldest first."""
    from corridor.webhooks import endpoints

    print_list(with_corridor(endpoints.list_endpoints), as_json, ["id", "enabled", "types", "url"])


@commands.command()
def show(endpoint: Id, as_json: AsJson = False) -> None:
    """Show an endpoint."""
    from corridor.webhooks.endpoints import get_endpoint

    print_record(with_corridor(lambda app: get_endpoint(app, endpoint)), as_json)


@commands.command()
def change(
    endpoint: Id,
    url: str | None = None,
    types: Types = None,
    reason: Reason = "a change",
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Give an endpoint another URL, or other event types."""
    from corridor.webhooks.actions import ChangeEndpoint

    if url is None and not types:
        raise typer.BadParameter("give --url or --type")
    decide(ChangeEndpoint(id=endpoint, url=url, types=types or None), user, reason, as_json)


@commands.command()
def disable(endpoint: Id, reason: Reason = "a pause", user: User = None, as_json: AsJson = False) -> None:
    """Hold an endpoint's deliveries back until it is enabled."""
    from corridor.webhooks.actions import ChangeEndpoint

    decide(ChangeEndpoint(id=endpoint, enabled=False), user, reason, as_json)


@commands.command()
def enable(
    endpoint: Id, reason: Reason = "the end of a pause", user: User = None, as_json: AsJson = False
) -> None:
    """Deliver to an endpoint again, beginning with what was held back."""
    from corridor.webhooks.actions import ChangeEndpoint

    decide(ChangeEndpoint(id=endpoint, enabled=True), user, reason, as_json)


@commands.command()
def delete(
    endpoint: Id, reason: Reason = "no longer needed", user: User = None, as_json: AsJson = False
) -> None:
    """Delete an endpoint and its deliveries."""
    from corridor.webhooks.actions import DeleteEndpoint

    decide(DeleteEndpoint(id=endpoint), user, reason, as_json)


@commands.command()
def rotate(
    endpoint: Id,
    overlap_seconds: Annotated[
        int | None, typer.Option(help="How long the secret before signs too. A day, unless given.")
    ] = None,
    reason: Reason = "a new secret",
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Give an endpoint a new secret, and show it this once."""
    from corridor.webhooks.actions import USUAL_OVERLAP_SECONDS, RotateSecret

    overlap = USUAL_OVERLAP_SECONDS if overlap_seconds is None else overlap_seconds
    decide(RotateSecret(id=endpoint, overlap_seconds=overlap), user, reason, as_json)


@commands.command()
def deliveries(
    endpoint: Id, status: Status | None = None, limit: Limit = 100, as_json: AsJson = False
) -> None:
    """List an endpoint's deliveries, newest first."""
    from corridor.webhooks.views import list_deliveries

    page = with_corridor(
        lambda app: list_deliveries(app, endpoint, status=status.value if status else None, limit=limit)
    )
    if not as_json:
        for each in page.data:
            each["cause"] = each["attempts"] and each["attempts"][-1]["cause"]
    print_page(page, as_json, ["id", "created_at", "type", "subject", "status", "next_attempt_at", "cause"])


@commands.command()
def delivery(number: Delivery, as_json: AsJson = False) -> None:
    """Show a delivery and its attempts."""
    from corridor.webhooks.views import get_delivery

    print_record(with_corridor(lambda app: get_delivery(app, number)), as_json, attempts=_ATTEMPT)


@commands.command()
def redeliver(
    number: Delivery, reason: Reason = "a redelivery", user: User = None, as_json: AsJson = False
) -> None:
    """Send one delivery again, whatever became of it."""
    from corridor.webhooks.actions import Redeliver

    decide(Redeliver(delivery=number), user, reason, as_json, attempts=_ATTEMPT)


@commands.command()
def redeliver_failed(
    endpoint: Id, since: From, reason: Reason = "a redelivery", user: User = None, as_json: AsJson = False
) -> None:
    """Queue again an endpoint's deliveries that have run out of retries."""
    from corridor.webhooks.actions import RedeliverFailed

    decide(RedeliverFailed(id=endpoint, since=str(since)), user, reason, as_json)


@events.command("list")
def list_events(
    types: Types = None,
    subject: Annotated[str | None, typer.Option(help="The id of a payout, transfer or batch.")] = None,
    since: From = None,
    until: Until = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List events, newest first."""
    from corridor.webhooks.feed import Wanted, latest_events

    wanted = Wanted(types=types or (), subject=subject, since=since, until=until)
    found = with_corridor(lambda app: latest_events(app, wanted, limit=limit))
    print_page(found, as_json, ["id", "timestamp", "type", "subject", "sequence"])


@events.command("show")
def show_event(event: Id, as_json: AsJson = False) -> None:
    """Show an event and its deliveries."""
    from corridor.webhooks.views import get_event_with_deliveries

    found = with_corridor(lambda app: get_event_with_deliveries(app, event))
    print_record(found, as_json, deliveries=["id", "url", "status", "next_attempt_at"])
