"""`corridor review`"""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from corridor.cli.deciding import Reason, User, credentials, decide, print_result
from corridor.cli.printing import PAYMENT, TRAIL, print_page, print_record
from corridor.cli.running import AsJson, Id, Limit, group, with_corridor
from corridor.cli.times import From, Until

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group("Payouts and treasury moves that wait for a person.")


class Waiting(StrEnum):
    MANUAL_REVIEW = "manual_review"
    STUCK = "stuck"


Status = Annotated[Waiting | None, typer.Option(help="Only this status.")]
Route = Annotated[str | None, typer.Option(help="Only this route.")]
Anchor = Annotated[str | None, typer.Option(help="Only this anchor.")]
Customer = Annotated[str | None, typer.Option(help="Only this customer.")]
Containing = Annotated[str | None, typer.Option(help="Only those whose cause has these words.")]


@commands.command("list")
def list_(
    status: Status = None,
    route: Route = None,
    anchor: Anchor = None,
    customer: Customer = None,
    containing: Containing = None,
    after: From = None,
    until: Until = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List them, longest waiting first."""
    from corridor.review.queue import Filter, page_of_reviews

    wanted = Filter(status, route, anchor, customer, containing, after, until)
    reviews = with_corridor(lambda app: page_of_reviews(app, wanted, limit=limit))
    print_page(reviews, as_json, ["id", "kind", "status", "since", "customer", "route", "amount", "reason"])


@commands.command()
def show(saga_id: Id, as_json: AsJson = False) -> None:
    """Gather the evidence: steps, entries, transactions, refunds, and what the anchor says now."""
    from corridor.review.evidence import show_review

    tables = TRAIL | {
        "steps": ["name", "status", "error"],
        "envelopes": ["kind", "hash", "pays", "expires_at"],
        "on_the_network": PAYMENT,
        "refunds": PAYMENT,
        "learned": ["at", "source", "fact"],
        "decisions": ["at", "action", "person", "approver", "reason"],
    }
    print_record(with_corridor(lambda app: show_review(app, saga_id)), as_json, **tables)


@commands.command()
def resolve(
    resolution: Annotated[
        str,
        typer.Option(
            "--as", metavar="RESOLUTION", help="delivered, refunded, write-off, wait, retry or unwind."
        ),
    ],
    reason: Reason,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="All that match the filters, as `list` shows them.")
    ] = False,
    refund: Annotated[list[str] | None, typer.Option(help="A refund that does not name its payout.")] = None,
    unheard: Annotated[
        bool, typer.Option("--unheard", help="Bear a loss even if the anchor cannot be asked.")
    ] = False,
    status: Status = None,
    route: Route = None,
    anchor: Anchor = None,
    customer: Customer = None,
    containing: Containing = None,
    after: From = None,
    until: Until = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Decide about some, or all that match. Exits 1 if the evidence speaks against it for any of them."""
    from corridor.review.queue import Filter
    from corridor.review.resolving import Resolution, Resolve, resolve_matching

    resolution, wanted = (
        resolution.replace("-", "_"),
        Filter(status, route, anchor, customer, containing, after, until),
    )
    if resolution not in list(Resolution):
        raise typer.BadParameter(f"it must be one of {', '.join(Resolution)}", param_hint="--as")
    if bool(ids) == every or (ids and wanted != Filter()):
        raise typer.BadParameter("give either ids, or --all with any filters")

    action = Resolve(resolution=resolution, ids=ids or (), refunds=refund or (), unheard=unheard)
    if ids:
        return decide(action, user, reason, as_json)
    who = credentials(user)

    async def any_refused(app: "Corridor") -> bool:
        refused = False
        async for result in resolve_matching(app, who, action, wanted, reason):
            print_result(result, as_json)
            refused |= bool(result.get("refused"))
        return refused

    raise typer.Exit(1 if with_corridor(any_refused) else 0)
