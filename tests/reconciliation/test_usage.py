"""Exit statuses that a scheduler goes by."""

import pytest
from typer.testing import CliRunner

from corridor.cli import cli as commands
from corridor.cli import reconcile
from tests.world import cli


@pytest.mark.parametrize(
    "arguments",
    [
        ("ledger", "verify", "--seal", ""),
        ("reconcile", "--as-of", "9999-12-31T23:59:59-05:00"),
        ("reconcile", "--from", "0001-01-01T00:00:00+05:00"),
    ],
)
def test_a_value_that_cannot_be_meant_is_wrong_usage(arguments):
    assert CliRunner().invoke(commands, arguments).exit_code == 2


async def test_a_request_that_cannot_be_met_is_wrong_usage(world):
    unknown = await cli("reconcile", "--statement", "nobody=in.csv")
    assert (unknown.status, "there is no anchor" in unknown.err) == (2, True)
    assert (await cli("reconcile", "--from", "2027-02-02", "--as-of", "2027-01-01")).status == 2


def test_a_crash_is_an_incomplete_run(monkeypatch):
    monkeypatch.setattr(reconcile, "with_corridor", lambda _: 1 / 0)
    crashed = CliRunner().invoke(commands, ["reconcile"])
    assert (crashed.exit_code, "ZeroDivisionError" in crashed.output) == (3, True)


async def test_a_report_with_an_item_is_printed_as_json(world):
    await world.deposit(await world.stellar.holder(), "0.0000001")
    report = (await cli("reconcile", "--json")).json
    assert [(each["kind"], each["amount"]) for each in report["items"]] == [("dust", "0.0000001")]
