"""`corridor ledger`"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from corridor.cli.printing import print_fields, print_json, print_table
from corridor.cli.running import AsJson, group, load_settings, run
from corridor.cli.times import AsOf, From

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from corridor.settings import Settings

Result = TypeVar("Result")

commands = group("Read and check the books.")


@commands.command()
def verify(as_json: AsJson = False) -> None:
    """Recompute every balance from the journal. Exits 1 on a finding."""
    import ledger

    findings = _read(lambda connection, _: ledger.verify(connection))
    if as_json:
        print_json({"ok": not findings, "findings": findings})
    elif findings:
        print_table(map(vars, findings), ["kind", "detail"])
    else:
        print("Every balance follows from the journal, and what customers are owed is covered.")
    raise typer.Exit(1 if findings else 0)


@commands.command()
def trial_balance(as_of: AsOf = None, as_json: AsJson = False) -> None:
    """List every account's balance. Simulated money is totalled apart."""
    from corridor.books import trial_balance

    report = _read(lambda connection, _: trial_balance(connection, as_of))
    if as_json:
        print_json(report)
        return
    for total in report["totals"]:
        part = total["asset"], total["issuer"], total["simulated"]
        lines = [
            each for each in report["accounts"] if (each["asset"], each["issuer"], each["simulated"]) == part
        ]
        print(total["asset"] + (", simulated" if total["simulated"] else ""))
        print_table([*lines, total | {"account": "total"}], ["account", "debit", "credit"], indent="  ")


@commands.command()
def statement(
    account: Annotated[
        str,
        typer.Argument(
            help="An account as the trial balance names it, or a customer for their available balance."
        ),
    ],
    asset: Annotated[str | None, typer.Option(help="Its code, if there are several; XLM for fees.")] = None,
    after: From = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Show one account's entries, with its opening, running and closing balance."""
    from corridor.books import statement

    report: dict[str, Any] = _read(
        lambda connection, settings: statement(connection, settings, account, asset, after=after, until=as_of)
    )
    if as_json:
        print_json(report)
        return
    print_fields({name: value for name, value in report.items() if name != "lines"})
    print()
    print_table(report["lines"], ["booked_at", "kind", "amount", "balance", "reference"])


def _read(report: Callable[["AsyncConnection", "Settings"], Awaitable[Result]]) -> Result:
    """Reading the books takes the database and none of the secrets."""
    from corridor.app import open_database
    from corridor.database import schema
    from corridor.database.connection import snapshot

    async def opened() -> Result:
        settings = load_settings()
        async with open_database(settings) as database, snapshot(database) as connection:
            await schema.require_current(connection)
            return await report(connection, settings)

    return run(opened())
