"""`corridor reconcile` and `corridor break`"""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from corridor.cli.books import OPEN_PAYOUTS
from corridor.cli.deciding import Reason, User, decide
from corridor.cli.printing import print_json, print_page, print_record, print_table
from corridor.cli.running import AsJson, Limit, group, with_corridor
from corridor.cli.times import AsOf, From

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group()
breaks = group("The breaks that reconciliation has found, and its runs.")

Number = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**63 - 1)]

_EXIT = {"clean": 0, "breaks": 1, "incomplete": 3}
_MOST_SHOWN = 20


class Status(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    RESOLVED = "resolved"


@commands.command()
def reconcile(
    full: Annotated[bool, typer.Option("--full", help="Read and check everything again.")] = False,
    after: From = None,
    as_of: AsOf = None,
    statement: Annotated[
        list[str] | None, typer.Option(metavar="ANCHOR=FILE", help="An anchor's statement, as CSV.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the open breaks here.")] = None,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the whole report here.")] = None,
    shard: Annotated[int | None, typer.Option(min=0, help="Only this one, instead of all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Match the books, Stellar and the anchors. Exits 1 if a break is open, 3 if incomplete."""
    from corridor.errors import CorridorError
    from corridor.reconciling import formats, job
    from corridor.reconciling.shards import reconcile_all

    statements = {name: Path(file) for name, _, file in (each.partition("=") for each in statement or ())}
    if len(statements) < len(statement or ()) or Path() in statements.values():
        raise typer.BadParameter("give each anchor's statement once, as ANCHOR=FILE")
    files = [(file, write) for file, write in ((csv, formats.write_csv), (html, formats.write_html)) if file]
    for file, _ in files:
        if not file.parent.is_dir() or file.resolve() in (each.resolve() for each in statements.values()):
            raise typer.BadParameter(f"{file} is in no folder that exists, or is one of the statements")

    async def run(app: "Corridor") -> dict[str, Any]:
        try:
            job.check_request(app.settings, after, as_of, statements)
        except CorridorError as error:
            raise typer.BadParameter(str(error)) from None
        if html and shard is None and len(app.shards.all) > 1:
            raise typer.BadParameter("a page shows one shard's books: give --shard", param_hint="--html")
        with _progress() as progress:
            return await (reconcile_all if shard is None else job.reconcile)(
                app.shards.all[0] if shard is None else app.shards.numbered(shard),
                full=full,
                after=after,
                as_of=as_of,
                statements=statements,
                progress=progress,
            )

    with _failing_as_incomplete():
        report = with_corridor(run)
        (print_json if as_json else print_report)(report)
        for file, write in files:
            try:
                with file.open("w", encoding="utf-8", newline="") as out:
                    write(report, out)
            except OSError as error:
                typer.echo(f"error: {file}: {error.strerror}", err=True)
                raise typer.Exit(_EXIT["incomplete"]) from None
    raise typer.Exit(_EXIT[report["status"]])


@breaks.command("list")
def list_breaks(
    status: Annotated[Status | None, typer.Option()] = None, limit: Limit = 100, as_json: AsJson = False
) -> None:
    """List breaks, oldest first."""
    from corridor.reconciling import views

    found = with_corridor(lambda app: views.list_breaks(app, status and status.value, limit=limit))
    print_page(found, as_json, ["id", "status", "kind", "amount", "asset", "since", "payout"])


@breaks.command()
def show(number: Number, as_json: AsJson = False) -> None:
    """Show a break, with its likely cause, the next action, and how it ended."""
    from corridor.reconciling.resolving import show_break

    print_record(with_corridor(lambda app: show_break(app, number)), as_json)


@breaks.command()
def resolve(
    number: Number,
    reason: Reason,
    customer: Annotated[str | None, typer.Option(help="Assign the deposit to this customer.")] = None,
    account: Annotated[str | None, typer.Option(help="Assign it to the company: capital or losses.")] = None,
    book: Annotated[
        bool, typer.Option("--book", help="Book what the network shows and the books lack.")
    ] = False,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """End a break, with a correcting entry or with a reason alone."""
    from corridor.reconciling.resolving import ResolveBreak

    decide(ResolveBreak(id=number, customer=customer, account=account, book=book), user, reason, as_json)


@breaks.command()
def runs(limit: Limit = 20, as_json: AsJson = False) -> None:
    """List reconciliation runs, newest first."""
    from corridor.reconciling.views import list_runs

    found = with_corridor(lambda app: list_runs(app, limit=limit))
    print_page(found, as_json, ["run", "started_at", "status", "full", "ledger", "open_breaks", "seal"])


def print_report(report: dict[str, Any]) -> None:
    from corridor.reconciling.report import age, cover_columns

    if "shards" in report:
        for each in report["shards"]:
            print(f"Shard {each['shard']}\n")
            print_report(each)
            print()
        for cause in report["unreadable"]:
            print(f"Not read: {cause}")
        print(f"All shards: {report['status']}. Open breaks: {report['open_breaks']}")
        return

    stated = report["ledger"]
    sections = {
        f"Proof of balances at Stellar ledger {stated and stated['sequence']}": (
            report["proof"],
            ["account", "asset", "books", "in_flight", "breaks", "noted", "drift", "network"],
        ),
        "Cover": (
            report["cover"],
            ["asset", *cover_columns(report)],
        ),
        "Holds and suspense, against what is open": (
            report["waiting"],
            ["account", "asset", "books", "amount"],
        ),
        "Open payouts": (report["open_payouts"], OPEN_PAYOUTS),
        "Period, debits positive": (
            [each for each in (report["period"] or {}).get("accounts", ()) if not each["simulated"]],
            ["account", "asset", "opening", "debited", "credited", "closing"],
        ),
        "Simulated, and no evidence": (report["simulated"], ["account", "asset", "amount"]),
        "Not breaks": (
            [{"kind": kind, "count": count} for kind, count in report["item_counts"].items()],
            ["kind", "count"],
        ),
    }
    for title, (rows, columns) in sections.items():
        if rows:
            print(title)
            print_table(rows, columns, indent="  ")
            print()
    for each in report["breaks"][:_MOST_SHOWN]:
        amount = " ".join(filter(None, [each["amount"], each["asset"]]))
        print(f"Break {each['id']}: {each['kind']}, {amount and f'{amount}, '}{age(each['age_seconds'])} old")
        for name in ("payout", "transaction", "cause", "action"):
            if each[name]:
                print(f"  {name:12} {each[name]}")
        print()
    if (more := report["open_breaks"] - _MOST_SHOWN) > 0:
        print(f"And {more} more: see --csv, --html or `corridor break list`.")
    for cause in report["unreadable"]:
        print(f"Not read: {cause}")
    print(f"Sealed through entry {report['seal']['last_entry']}: {report['seal']['hash']}")
    verdict = {"clean": "is clean", "breaks": "has found breaks", "incomplete": "is incomplete"}[
        report["status"]
    ]
    print(f"Reconciliation {report['run']} {verdict}. Open breaks: {report['open_breaks']}")


@contextmanager
def _failing_as_incomplete() -> Iterator[None]:
    """Status 1 is kept for a run that has found a break."""
    try:
        yield
    except typer.BadParameter:
        raise
    except typer.Exit as stopped:
        raise typer.Exit(_EXIT["incomplete"] if stopped.exit_code == 1 else stopped.exit_code) from None
    except Exception:
        traceback.print_exc()
        raise typer.Exit(_EXIT["incomplete"]) from None


@contextmanager
def _progress() -> Iterator[Callable[[str, int], None]]:
    """On stderr, and only if that is a terminal."""
    from collections import Counter

    from rich.console import Console

    done: Counter[str] = Counter()
    with Console(stderr=True).status("starting") as status:

        def advance(doing: str, count: int) -> None:
            done[doing] += count
            status.update(f"{doing}: {done[doing]:,}" if done[doing] else doing)

        yield advance
