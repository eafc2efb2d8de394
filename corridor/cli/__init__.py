"""The `corridor` command. Each command imports what it needs when it runs, so that the others start fast."""

from corridor.cli import books, customer, payout, processes
from corridor.cli.running import group

cli = group("Cross-border payouts that settle on Stellar.")
cli.add_typer(processes.commands)
cli.add_typer(customer.commands, name="customer")
cli.add_typer(payout.commands, name="payout")
cli.add_typer(books.commands, name="ledger")


def main() -> None:
    cli(prog_name="corridor")
