"""`corridor ledger`"""

import re
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from corridor.cli.printing import print_fields, print_json, print_record, print_table
from corridor.cli.running import AsJson, group, load_settings, run, with_corridor
from corridor.cli.times import AsOf, From

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from corridor.settings import Settings

Result = TypeVar("Result")

commands = group("Read and check the books.")

Shard = Annotated[int | None, typer.Option(min=0, help="Each shard has books of its own.")]

OPEN_PAYOUTS = ["anchor", "asset", "payouts", "held"]


class Form(StrEnum):
    CSV = "csv"
    BEANCOUNT = "beancount"


@commands.command()
def verify(
    seal: Annotated[
        str | None, typer.Option(metavar="HASH", help="A seal from an earlier report, to be found intact.")
    ] = None,
    shard: Shard = None,
    as_json: AsJson = False,
) -> None:
    """Check the journal against its seals, and recompute every balance. Exits 1 on a finding."""
    import ledger

    wanted = None if seal is None else seal.strip().lower()
    if wanted is not None and not re.fullmatch("[0-9a-f]{64}", wanted):
        raise typer.BadParameter("a seal's hash is 64 hexadecimal digits", param_hint="--seal")
    shards = range(load_settings().shard_count) if shard is None and wanted is None else [shard]
    findings = [
        replace(found, detail=f"shard {each}: {found.detail}") if len(shards) > 1 else found
        for each in shards
        for found in read_books(lambda connection, _: ledger.verify(connection, seal=wanted), each)
    ]
    if as_json:
        print_json({"ok": not findings, "findings": findings})
    elif findings:
        print_table(map(vars, findings), ["kind", "detail"])
    else:
        print("The seals hold, every balance follows from the journal, and customers are covered.")
    raise typer.Exit(1 if findings else 0)


@commands.command()
def trial_balance(
    after: From = None, as_of: AsOf = None, shard: Shard = None, as_json: AsJson = False
) -> None:
    """List every account's balance, and with a time its movements. Simulated money is totalled apart."""
    from corridor.books import trial_balance

    report = read_books(lambda connection, _: trial_balance(connection, as_of, after), shard)
    if as_json:
        print_json(report)
        return
    movements = ["opening", "debited", "credited"] if report["from"] else []
    if movements:
        print_fields({name: report[name] for name in ("from", "as_of", "closed")})
    for total in report["totals"]:
        part = total["asset"], total["issuer"], total["simulated"]
        lines = [
            each for each in report["accounts"] if (each["asset"], each["issuer"], each["simulated"]) == part
        ]
        print(total["asset"] + (", simulated" if total["simulated"] else ""))
        columns = ["account", *movements, "debit", "credit"]
        print_table([*lines, total | {"account": "total"}], columns, indent="  ")
    print_record({"open_payouts": report["open_payouts"]}, as_json, open_payouts=OPEN_PAYOUTS)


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
    shard: Shard = None,
    as_json: AsJson = False,
) -> None:
    """Show one account's entries, with its opening, running and closing balance."""
    from corridor.books import customer_in, statement

    if shard is None and load_settings().shards and (customer := customer_in(account)):
        shard = with_corridor(lambda app: app.shards.of_customer(customer)).shard
    report: dict[str, Any] = read_books(
        lambda connection, settings: statement(
            connection, settings, account, asset, after=after, until=as_of
        ),
        shard,
    )
    columns = ["booked_at", "kind", "amount", "balance", "reference"]
    print_record(report, as_json, lines=columns, open_payouts=OPEN_PAYOUTS)


@commands.command()
def export(
    file: Annotated[
        Path | None, typer.Argument(dir_okay=False, help="A new file. Without one, stdout.")
    ] = None,
    form: Annotated[Form, typer.Option("--format")] = Form.CSV,
    after: From = None,
    as_of: AsOf = None,
    shard: Shard = None,
    as_json: AsJson = False,
) -> None:
    """Write the journal for an accounting system, with opening and closing balances."""
    from corridor.books import export

    if as_json and file is None:
        raise typer.BadParameter("with --json, name a file for the export")

    async def write(connection: "AsyncConnection", _: "Settings") -> None:
        if file is None:
            await export(connection, sys.stdout, form, after, as_of)
            return
        with file.open("x", encoding="utf-8", newline="") as out:
            try:
                await export(connection, out, form, after, as_of)
            except BaseException:
                file.unlink()  # Half a journal must not pass for a whole one.
                raise

    read_books(write, shard)
    if file:
        print_record({"file": str(file), "format": form}, as_json)


def read_books(
    report: Callable[["AsyncConnection", "Settings"], Awaitable[Result]], shard: int | None
) -> Result:
    """Reading the books takes the database and none of the secrets."""
    from corridor.app import open_database
    from corridor.database import schema
    from corridor.database.connection import snapshot

    async def opened() -> Result:
        settings = load_settings()
        if shard is None and settings.shards:
            raise typer.BadParameter("each shard has books of its own: say which", param_hint="--shard")
        if (shard or 0) >= settings.shard_count:
            raise typer.BadParameter(f"the last shard is {settings.shard_count - 1}", param_hint="--shard")
        async with open_database(settings, shard or 0) as database, snapshot(database) as connection:
            await schema.require_current(connection)
            return await report(connection, settings)

    return run(opened())
