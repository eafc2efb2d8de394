"""`corridor payout`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.deciding import User, credentials, requester
from corridor.cli.printing import TRAIL, print_page, print_record
from corridor.cli.running import AsJson, Id, Key, Limit, group, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group("Create payouts and follow them.")

_NOT_CANCELLED = {
    "too_late": "too late: the anchor was already funded, so the payout goes on",
    "pending": "it is not known yet whether that came in time; a worker will see the request through",
}


Route = Annotated[str, typer.Option(help="A route in corridor.toml.")]
Amount = Annotated[str | None, typer.Option(help="What is sent on Stellar. The fee comes on top.")]
BankCode = Annotated[
    str | None, typer.Option(help="A NUBAN's bank, an IBAN's BIC, or a mobile money provider.")
]
Fields = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be given again.")]
Files = Annotated[list[str] | None, typer.Option(metavar="NAME=PATH", help="Such as photo_id_front=id.png.")]


@commands.command()
def create(
    customer: Annotated[str, typer.Option(help="Whose balance pays.")],
    route: Route,
    key: Key,
    name: Annotated[str, typer.Option(help="The recipient's name.")],
    account: Annotated[str, typer.Option(help="A CLABE, NUBAN, IBAN, PIX key or mobile number.")],
    amount: Amount = None,
    bank_code: BankCode = None,
    quote: Annotated[
        str | None, typer.Option(help="A firm one from `corridor quote`, instead of --amount.")
    ] = None,
    min_receive: Annotated[
        str | None, typer.Option(help="Refuse it unless this much is sure to arrive.")
    ] = None,
    sender: Annotated[str | None, typer.Option(help="The person whom the customer pays for.")] = None,
    sender_id: Annotated[str | None, typer.Option(help="Your own id for that person.")] = None,
    recipient_field: Fields = None,
    sender_field: Fields = None,
    metadata: Fields = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Hold the funds and create a payout, which a worker then runs. One that needs approval needs --user."""
    from corridor.payouts.creation import PayoutRequest, create_payout
    from corridor.payouts.views import get_payout

    if amount is None and quote is None:
        raise typer.BadParameter("give --amount or --quote")
    request = PayoutRequest(
        customer=customer,
        route=route,
        amount=amount,
        key=key,
        name=name,
        account=account,
        bank_code=bank_code,
        quote=quote,
        min_receive=min_receive,
        sender=sender,
        sender_id=sender_id,
        recipient_fields=_pairs(recipient_field),
        sender_fields=_pairs(sender_field),
        metadata=_pairs(metadata),
    )

    who = credentials(user)

    async def action(app: "Corridor") -> dict[str, Any]:
        return await get_payout(app, await create_payout(app, request, requester=await requester(app, who)))

    print_record(with_corridor(action), as_json, **TRAIL)


@commands.command()
def supply(
    payout_id: Id,
    recipient_field: Fields = None,
    sender_field: Fields = None,
    transaction_field: Fields = None,
    recipient_file: Files = None,
    sender_file: Files = None,
    as_json: AsJson = False,
) -> None:
    """Give the anchor the fields that a payout says are missing."""
    from corridor.payouts.supplying import supply_details
    from corridor.payouts.views import get_payout

    recipient, sender, transaction = map(_pairs, (recipient_field, sender_field, transaction_field))
    recipient, sender = recipient | _files(recipient_file), sender | _files(sender_file)

    async def action(app: "Corridor") -> dict[str, Any]:
        await supply_details(app, payout_id, recipient=recipient, sender=sender, transaction=transaction)
        return await get_payout(app, payout_id)

    print_record(with_corridor(action), as_json, **TRAIL)


@commands.command()
def show(payout_id: Id, as_json: AsJson = False) -> None:
    """Show a payout with its steps, Stellar transactions and entries."""
    from corridor.payouts.views import get_payout

    print_record(with_corridor(lambda app: get_payout(app, payout_id)), as_json, **TRAIL)


@commands.command("list")
def list_(
    status: Annotated[str | None, typer.Option(help="Only this status, such as manual_review.")] = None,
    outcome: Annotated[str | None, typer.Option(help="Only this outcome, such as refused.")] = None,
    customer: str | None = None,
    route: str | None = None,
    key: str | None = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List payouts, newest first."""
    from corridor.payouts.outcomes import Outcome
    from corridor.payouts.views import PayoutFilter, list_payouts
    from corridor.saga import Status

    for option, given, known in (("--status", status, list(Status)), ("--outcome", outcome, list(Outcome))):
        if given is not None and given not in known:
            raise typer.BadParameter(f"it must be one of {', '.join(known)}", param_hint=option)
    wanted = PayoutFilter(customer, route, status, outcome, key)
    payouts = with_corridor(lambda app: list_payouts(app, wanted, limit=limit))
    print_page(
        payouts, as_json, ["id", "key", "customer", "route", "amount", "status", "outcome", "created_at"]
    )


@commands.command()
def cancel(
    payout_id: Id,
    wait: Annotated[float, typer.Option(min=0, max=3600, help="Seconds to wait for the answer.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Stop a payout whose anchor is not funded yet. Exits 1 unless it is known to be stopped."""
    from corridor.payouts.cancelling import cancel_payout

    payout = with_corridor(lambda app: cancel_payout(app, payout_id, wait_seconds=wait))
    print_record(payout, as_json, **TRAIL)
    if payout["cancellation"] != "cancelled":
        typer.echo(f"error: {_NOT_CANCELLED[payout['cancellation']]}", err=True)
        raise typer.Exit(1)


def _pairs(typed: list[str] | None) -> dict[str, str]:
    pairs = [each.partition("=") for each in typed or ()]
    found = {name.strip(): value for name, sign, value in pairs if sign}
    if len(found) != len(pairs):
        raise typer.BadParameter("give each field once, as NAME=VALUE")
    return found


def _files(typed: list[str] | None) -> dict[str, str]:
    import mimetypes
    from base64 import b64encode

    from corridor.payouts.details import MOST_FILE_TEXT

    files = {}
    for name, path in _pairs(typed).items():
        try:
            with open(path, "rb") as file:
                content = b64encode(file.read(MOST_FILE_TEXT)).decode()  # More is refused all the same.
        except OSError as error:
            raise typer.BadParameter(f"{path}: {error.strerror}") from None
        files[name] = f"data:{mimetypes.guess_type(path)[0] or 'application/octet-stream'};base64,{content}"
    return files
