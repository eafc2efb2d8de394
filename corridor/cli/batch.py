"""`corridor payout import` and `corridor batch`"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from corridor.cli.deciding import User, credentials, requester
from corridor.cli.printing import print_json, print_page, print_record
from corridor.cli.running import AsJson, Id, Limit, group, with_corridor
from corridor.plain import Json

if TYPE_CHECKING:
    from corridor.app import Corridor


commands = group("Follow the files that were imported or uploaded.")
importing = group()


_FINDING = ["row", "column", "message"]
_TABLES = {
    "errors": _FINDING,
    "warnings": _FINDING,
    "totals": ["route", "payouts", "asset", "amount", "fee", "total"],
}
_MOST_WARNINGS = 20


@importing.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(help="CSV or xlsx: key, customer, route, amount, name, account, bank_code.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it, and pay nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Pay without asking.")] = False,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Check every row of a file, then create its payouts. Importing it again pays nobody twice."""
    from asyncio import CancelledError

    from corridor.batches.checking import CheckedFile, check_file
    from corridor.batches.importing import see_through
    from corridor.batches.service import confirm_batch, store_batch
    from corridor.batches.sheets import MOST_BYTES
    from corridor.screening.waiting import require_requester

    async def check(app: "Corridor") -> CheckedFile:
        with file.open("rb") as opened:
            return await check_file(app, opened.read(MOST_BYTES + 1))

    checked = with_corridor(check)
    found: Json = {"id": None, "file_name": file.name, "status": checked.status, "created": 0, "refused": 0}
    found |= checked.summary | {"errors": [each._asdict() for each in checked.errors]}
    new = sum(each["payouts"] for each in checked.totals)
    if not as_json:
        _print_check(found)
    if checked.errors:
        _stop(found, as_json, f"the file has {_some(len(checked.errors), 'error')}, so nothing was paid")
    if dry_run:
        if as_json:
            print_json(found)
        else:
            print("\nThis was a dry run: nothing was paid.")
        return
    if new and not yes:
        if not sys.stdin.isatty():
            _stop(found, as_json, "nothing was paid: there is no terminal to ask on, so give --yes")
        if not typer.confirm(_question(new, checked.totals), err=True):
            _stop(found, as_json, "nothing was paid")
    who = credentials(user) if new else None

    async def pay(app: "Corridor") -> Json:
        asker = await requester(app, who)
        if checked.needs_approval:  # Before anything is stored.
            await require_requester(app.shards.any_from(app), asker, "some of its rows need approval")
        batch_id = (await store_batch(app, file.name, checked, asker))["id"]
        checked.rows.clear()
        await confirm_batch(app, batch_id, asker)
        typer.echo(f"batch {batch_id}", err=True)
        try:
            with _progress(new) as show:
                return await see_through(app, batch_id, asker, show)
        except CancelledError:
            typer.echo(f"interrupted: `corridor batch results {batch_id}` shows what was paid", err=True)
            raise

    _report(with_corridor(pay), as_json)


@commands.command("list")
def list_(limit: Limit = 100, as_json: AsJson = False) -> None:
    """List batches, newest first."""
    from corridor.batches.service import list_batches

    page = with_corridor(lambda app: list_batches(app, limit=limit))
    columns = ["id", "file_name", "status", "rows", "existing", "created", "refused", "created_at"]
    print_page(page, as_json, columns)


@commands.command()
def show(batch_id: Id, as_json: AsJson = False) -> None:
    """Show a batch with its progress, totals, errors and warnings."""
    from corridor.batches.service import get_batch

    print_record(with_corridor(lambda app: get_batch(app, batch_id)), as_json, **_TABLES)


@commands.command()
def results(batch_id: Id, as_json: AsJson = False) -> None:
    """Print each row with how its payout stands now, as CSV."""
    from corridor.batches.service import list_rows, results_csv
    from corridor.paging import every_page

    async def as_csv(app: "Corridor") -> None:
        async for lines in results_csv(app, batch_id):
            sys.stdout.buffer.write(lines.encode())

    async def all_rows(app: "Corridor") -> list[Json]:
        return [row async for rows in every_page(partial(list_rows, app, batch_id)) for row in rows]

    if as_json:
        print_json(with_corridor(all_rows))
    else:
        with_corridor(as_csv)


@commands.command()
def cancel(batch_id: Id, user: User = None, as_json: AsJson = False) -> None:
    """Create no more of a batch's payouts. Those that exist go on."""
    from corridor.batches.service import cancel_batch

    who = credentials(user)

    async def action(app: "Corridor") -> Json:
        return await cancel_batch(app, batch_id, await requester(app, who))

    print_record(with_corridor(action), as_json, **_TABLES)


def _print_check(found: Json) -> None:
    counts = {name: found[name] for name in ("rows", "existing", "needs_approval") if found[name]}
    warnings = found["warnings"][:_MOST_WARNINGS]
    if more := found["warning_count"] - len(warnings):
        warnings.append({"row": None, "column": None, "message": f"and {more:,} more"})
    tables = {"errors": found["errors"]} if found["errors"] else {"totals": found["totals"]}
    print_record({"file": found["file_name"], **counts, "warnings": warnings, **tables}, False, **_TABLES)
    sys.stdout.flush()


def _question(new: int, totals: list[Json]) -> str:
    from decimal import Decimal

    sums: dict[str, Decimal] = {}
    for each in totals:
        sums[each["asset"]] = sums.get(each["asset"], Decimal()) + Decimal(each["total"])
    cost = " and ".join(f"{total.normalize():f} {asset}" for asset, total in sums.items())
    return f"\nCreate {_some(new, 'payout')}, for {cost} with fees?"


@contextmanager
def _progress(new: int) -> Iterator[Callable[[Json], None]]:
    """A bar on a terminal; elsewhere, a line at each change."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console, said = Console(stderr=True), ""
    columns = BarColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("", total=new)

        def show(batch: Json) -> None:
            nonlocal said
            done = batch["created"] + batch["refused"]
            line = f"{done:,} of {new:,} rows" + (
                f", waiting for {batch['waiting_for']}" if batch["waiting_for"] else ""
            )
            bar.update(task, completed=done, description=line)
            if bar.disable and line != said:
                typer.echo(said := line, err=True)

        yield show


def _report(batch: Json, as_json: bool) -> None:
    export = f"`corridor batch results {batch['id']}`"
    if not as_json:
        print(f"\n{_some(batch['created'], 'payout')} created; {batch['existing']:,} existed already.")
        print(f"Workers send them, and {export} shows how each stands.")
    if batch["status"] == "paying":
        rest = f"workers will go on with them, unless you run `corridor batch cancel {batch['id']}`"
        _stop(batch, as_json, f"{_some(batch['waiting'], 'row')} could not be paid yet: {rest}")
    if batch["status"] == "cancelled":
        _stop(batch, as_json, "the batch was cancelled")
    if batch["refused"]:
        _stop(batch, as_json, f"{_some(batch['refused'], 'row')} refused: {export} says why")
    if as_json:
        print_json(batch)


def _stop(batch: Json, as_json: bool, cause: str) -> NoReturn:
    if as_json:
        print_json(batch)
    typer.echo(f"error: {cause}", err=True)
    raise typer.Exit(1)


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
