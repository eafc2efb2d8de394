import csv
import io
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from ledger import UNIT, Account, Asset, Entry, Kind, exports
from tests.ledger.books import USDC, deposit, move, post, reserve, scalar, settle

NOTE = exports.Memorandum('1 open "payout"', USDC, 3)


@pytest.fixture
async def period(database):
    """Its two ends, with entries before, in and after it."""
    await post(database, deposit("before", 100 * UNIT))
    after = await scalar(database, "select clock_timestamp()")
    odd = Asset("1inch:GOTHER")
    sides = {"debit": {Account(Kind.TREASURY, odd): 1}, "credit": {Account(Kind.CAPITAL, odd): 1}}
    await post(
        database,
        reserve("held", 30 * UNIT),
        settle("settled", "held", 30 * UNIT),
        deposit("alike", 5, "a.b"),
        deposit("alike too", 6, "a_b"),
        Entry("odd", key="odd", reference='=cmd|"\\\n', **sides),
        move("far", Account(Kind.SIM_FAR, USDC), Account(Kind.SIM_SOURCE, USDC), 9, simulated=True),
    )
    until = await scalar(database, "select clock_timestamp()")
    await post(database, deposit("later", UNIT))
    return after, until


async def exported(database, write, *period):
    out = io.StringIO()
    async with database.connect() as connection:
        await write(connection, out, *period, [NOTE])
    return out.getvalue()


async def test_the_csv_leads_from_opening_to_closing_balances(database, period):
    rows = list(csv.DictReader(io.StringIO(await exported(database, exports.write_csv, *period))))

    def treasury(record):
        own = [
            it for it in rows if (it["record"], it["account"], it["asset"]) == (record, "treasury", "USDC")
        ]
        return sum(Decimal(each["debit"] or 0) - Decimal(each["credit"] or 0) for each in own)

    assert [treasury(each) for each in ("opening", "posting", "closing")] == [
        100,
        Decimal("-29.9999989"),
        Decimal("70.0000011"),
    ]
    assert [each for each in rows if each["account"].startswith("sim:")] == []
    assert {each["reference"] for each in rows if each["kind"] == "odd"} == {"'=cmd|\"\\\n"}


async def test_bean_check_accepts_the_export_and_would_notice_one_unit_too_few(database, period, tmp_path):
    def check(content):
        (tmp_path / "books.beancount").write_text(content)
        command = [Path(sys.executable).with_name("bean-check"), "--no-cache", tmp_path / "books.beancount"]
        ran = subprocess.run(command, capture_output=True, text=True)
        return ran.stdout + ran.stderr

    part = await exported(database, exports.write_beancount, *period)
    assert check(part) == check(await exported(database, exports.write_beancount, None, None)) == ""
    assert "Balance failed" in check(part.replace("0.0000006 USDC", "0.0000005 USDC"))
