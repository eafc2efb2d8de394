"""Setting a home up and running it: init, doctor, worker, migrate, rekey."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from corridor.cli.printing import print_json, print_record, print_table
from corridor.cli.running import AsJson, group, load_settings, run, stop_on_signal, with_corridor

if TYPE_CHECKING:
    from corridor.app import Corridor

commands = group()


class Network(StrEnum):
    TESTNET = "testnet"
    PUBLIC = "public"


class Dispatch(StrEnum):
    POSTGRES = "postgres"
    TEMPORAL = "temporal"


@commands.command()
def init(
    network: Annotated[
        Network, typer.Option(help="testnet stands for any but the public one.")
    ] = Network.TESTNET,
    horizon_url: Annotated[str | None, typer.Option(help="By default, testnet's own.")] = None,
    asset: Annotated[
        list[str] | None, typer.Option(metavar="CODE:ISSUER", help="May be given again.")
    ] = None,
    signer: Annotated[str | None, typer.Option(metavar="MODULE:FACTORY", help="Your own signer.")] = None,
    treasury: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="An account that you already have.")
    ] = None,
    escrow: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Likewise.")] = None,
    channels: Annotated[
        int | None, typer.Option(min=1, max=1500, help="How many to begin with; 16 by default.")
    ] = None,
    shards: Annotated[int, typer.Option(min=1, max=1000, help="A home that has more keeps them.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Set up a home, its database and its accounts. Run it again after a failure, a new asset or shard."""
    from corridor import logs
    from corridor.settings import home_folder
    from corridor.setup import init_home

    logs.configure("info")
    setup = init_home(
        home_folder(),
        public=network is Network.PUBLIC,
        horizon_url=horizon_url,
        assets=asset or [],
        accounts={"signer": signer, "treasury": treasury, "escrow": escrow},
        channels=channels,
        shards=shards,
    )
    print_record(run(setup), as_json, balances=["account", "asset", "balance"])


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Check everything that a payout needs. Exits 1 if something is amiss."""
    from corridor.doctor import examine

    async def examined() -> list[dict[str, object]]:
        return [vars(each) for each in await examine(load_settings())]

    checks = run(examined())
    ok = all(each["ok"] for each in checks)
    if as_json:
        print_json({"ok": ok, "checks": checks})
    else:
        print_table(
            [each | {"ok": "yes" if each["ok"] else "NO"} for each in checks], ["name", "ok", "detail"]
        )
    raise typer.Exit(0 if ok else 1)


@commands.command()
def worker(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop once every payout has ended or waits for a person.")
    ] = False,
    engine: Annotated[
        Dispatch, typer.Option(help="What hands out the sagas. Their journal is in PostgreSQL either way.")
    ] = Dispatch.POSTGRES,
    as_json: AsJson = False,
) -> None:
    """Run payouts and credit deposits. Run as many as you like; SIGTERM drains one."""
    from corridor.worker import work

    async def action(app: "Corridor") -> str:
        stop = stop_on_signal()
        await work(app, until_idle=until_idle, stop=stop, on_temporal=engine is Dispatch.TEMPORAL)
        return "drained" if stop.is_set() else "idle"

    stopped = with_corridor(action)
    if as_json:
        print_json({"stopped": stopped})


@commands.command()
def migrate(as_json: AsJson = False) -> None:
    """Create the database's schema, or upgrade it to this version's."""
    from corridor.app import open_database
    from corridor.database import schema

    async def upgrade() -> str | None:
        settings, found = load_settings(), []
        for number in range(settings.shard_count):
            async with open_database(settings, number) as database:
                found.append(await schema.migrate(database))
        return min(found, key=lambda revision: revision or "")

    before = run(upgrade())
    if as_json:
        print_json({"from": before, "to": schema.REVISION})
    else:
        print(f"The schema is {'already' if before == schema.REVISION else 'now'} at {schema.REVISION}.")


@commands.command()
def rekey(as_json: AsJson = False) -> None:
    """Encrypt all personal data under recipient_key. Exits 1 if some are under a key that is not set."""
    from corridor import rekeying

    result = with_corridor(rekeying.rekey)
    print_record(result, as_json)
    raise typer.Exit(1 if result["unreadable"] else 0)
