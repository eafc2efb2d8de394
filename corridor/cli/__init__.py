"""The `corridor` command. Each command imports what it needs when it runs, so that the others start fast."""

import atexit
import gc

from corridor.cli import (
    batch,
    books,
    customer,
    keys,
    network,
    payout,
    people,
    processes,
    quote,
    reconcile,
    review,
    roles,
    screening,
    serve,
    transfer,
    treasury,
    trials,
    webhook,
)
from corridor.cli.running import group

cli = group("Cross-border payouts that settle on Stellar.")
cli.add_typer(trials.commands)
cli.add_typer(processes.commands)
cli.add_typer(roles.commands)
cli.add_typer(serve.commands)
cli.add_typer(quote.commands)
cli.add_typer(network.commands)
cli.add_typer(people.commands)
cli.add_typer(reconcile.commands)
cli.add_typer(reconcile.breaks, name="break")
cli.add_typer(customer.commands, name="customer")
payout.commands.add_typer(batch.importing)
cli.add_typer(payout.commands, name="payout")
cli.add_typer(batch.commands, name="batch")
cli.add_typer(webhook.commands, name="webhook")
cli.add_typer(webhook.events, name="event")
cli.add_typer(transfer.commands, name="transfer")
cli.add_typer(transfer.shards, name="shard")
cli.add_typer(books.commands, name="ledger")
cli.add_typer(review.commands, name="review")
cli.add_typer(treasury.commands, name="treasury")
cli.add_typer(network.channels, name="channel")
cli.add_typer(network.network, name="network")
cli.add_typer(screening.approvals, name="approval")
cli.add_typer(screening.deny_list, name="deny")
cli.add_typer(keys.commands, name="key")
cli.add_typer(people.users, name="user")
cli.add_typer(people.proposals, name="proposal")


def main() -> None:
    # Thousands of requests and sagas are alive at once, and few make cycles. With Python's usual 700,
    # looking for those took a fifth of the time.
    gc.set_threshold(100_000)
    gc.disable()  # Until `run`: a look through all that the imports make takes 50 ms, and finds nothing.
    atexit.register(gc.freeze)  # Nor is a last look worth it.
    cli(prog_name="corridor")
