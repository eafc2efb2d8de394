"""The anchors' word, from their API and from statement files."""

from decimal import Decimal

import pytest

from anchors import Order, Stage
from corridor.reconciling.job import reconcile
from ledger import UNIT
from reconciliation import statements
from reconciliation.statements import BadStatement, read_statement
from tests.reconciliation.reports import kinds, resolve, sql

CLEAN = "id,status,amount\nA1,completed,1250.50\nB2,error,7\n"


def said(tmp_path, content):
    file = tmp_path / "statement.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {
        name: [(it.order.stage, it.order.amount_in) for it in rows]
        for name, rows in read_statement(file).items()
    }


async def test_a_final_answer_is_kept_and_another_is_asked_for_until_it_fits(history):
    await history.deliver(20)
    slow, anchor = history.payout(), history.anchor
    await history.commit()
    delivered, anchor.orders[slow.order] = anchor.orders[slow.order], Order(Stage.PENDING, "pending_receiver")
    assert (kinds(await reconcile(history.app)), anchor.asked) == (["anchor_disagrees"], 21)

    anchor.down = True
    unread = await reconcile(history.app)
    assert (unread["status"], len(unread["breaks"]), anchor.asked) == ("incomplete", 1, 22)

    anchor.orders[slow.order], anchor.down = delivered, False
    assert (kinds(await reconcile(history.app)), anchor.asked) == ([], 23)
    assert (kinds(await reconcile(history.app)), anchor.asked) == ([], 23)
    anchor.orders["1"] = Order(Stage.FAILED, "refunded", refunded=True)
    assert (kinds(await reconcile(history.app, full=True)), anchor.asked) == (["anchor_disagrees"], 44)


async def test_an_anchor_that_is_down_is_not_asked_about_every_order(history):
    await history.deliver(300)
    history.anchor.down = True
    report = await reconcile(history.app)
    assert report["unreadable"] == ["anchor bank left 300 of its orders unanswered: it is down"]
    assert history.anchor.asked < 50


async def test_a_statement_stands_in_for_the_api(history, tmp_path):
    good, failed, twice, left_out = (history.payout() for _ in range(4))
    still_open = history.payout("running", "pending")
    await history.commit()
    rows = [(good, "completed"), (failed, "error"), (twice, "completed"), (twice, "completed")]
    lines = [
        f"{each.order},{status},{each.amount // UNIT}" for each, status in [*rows, (still_open, "completed")]
    ]
    file = tmp_path / "bank.csv"
    file.write_text("\n".join(["id,status,amount", *lines, "unknown,completed,42", "abandoned,expired,"]))

    report = await reconcile(history.app, statements={"bank": file})
    assert {(each["kind"], each["payout"] or each["subject"]) for each in report["breaks"]} == {
        ("anchor_disagrees", failed.id),
        ("duplicate", f"statement bank/{twice.order}"),
        ("anchor_disagrees", "statement bank/unknown"),
    }
    assert (history.anchor.asked, left_out.order in history.anchor.orders) == (1, True)

    file.write_text(f"id,status,amount\n{twice.order},completed,{twice.amount // UNIT}")
    (left,) = (await reconcile(history.app, statements={"bank": file}))["breaks"]
    assert (left["subject"], left["amount"]) == ("statement bank/unknown", "42.0000000")


async def test_an_older_statement_ends_no_break(history, tmp_path):
    app, refunded, twice = history.app, history.payout(), history.payout()
    await history.commit()
    delivered = history.anchor.orders[refunded.order]
    history.anchor.orders[refunded.order] = Order(Stage.FAILED, "refunded", refunded=True)
    file = tmp_path / "bank.csv"

    async def kinds_with(*rows):
        file.write_text("\n".join(["id,status,amount", *rows]))
        return kinds(await reconcile(app, statements={"bank": file}))

    once, before_refund = (f"{it.order},completed,{it.amount // UNIT}" for it in (twice, refunded))
    found = ["anchor_disagrees", "anchor_disagrees", "duplicate"]
    assert await kinds_with(once, once, "unknown,completed,9") == found
    assert await kinds_with(before_refund, once, f"{twice.order},pending,", "unknown,pending,") == found
    history.anchor.orders[refunded.order] = delivered
    assert await kinds_with(before_refund) == found[1:]


@pytest.mark.parametrize("gone", ["the orders", "the anchor"])
async def test_an_order_that_is_gone_keeps_its_final_answer_or_is_a_break(history, gone):
    app = history.app
    await history.deliver(40)
    await reconcile(app)
    unconfirmed = history.payout()
    await history.commit()
    if gone == "the orders":
        history.anchor.orders.clear()
    else:
        await sql(app, "update payouts set anchor_order = 'former/' || id")
    report = await reconcile(app, full=True)
    assert (report["status"], [each["payout"] for each in report["breaks"]]) == ("breaks", [unconfirmed.id])
    await resolve(app, report["breaks"][0])
    assert (await reconcile(app, full=True))["status"] == "clean"


async def test_an_old_unfunded_order_may_be_dropped_but_its_anchor_may_not_be_down(history):
    history.payout("compensated", "cancelled")
    await history.commit()
    history.app.settings = history.app.settings.model_copy(update={"reconcile_hold_seconds": 1e-6})
    history.anchor.orders.clear()
    history.anchor.down = True
    assert (await reconcile(history.app))["status"] == "incomplete"
    history.anchor.down = False
    for _ in range(2):
        assert "anchor_disagrees" not in kinds(await reconcile(history.app))
    assert history.anchor.asked == 2


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Statement for March\n\n Order ID ; Status ;Amount In;Note\n"
        "A1;Completed;1.250,50;\n;;;\nB2; ERROR ;7;x\n",
        'amount\tstatus\tid\n"1,250.50"\tcompleted\t\'A1\n7.00\terror\tB2\u00a0\n1257.50\t\tTotal',
        "id;status;amount\nA1;completed;1\u202f250,5\nB2;error;7,00",
        "sep=,\n" + CLEAN + "id,status,amount\n\n",
    ],
)
def test_a_statement_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    expected = {"A1": [(Stage.DELIVERED, Decimal("1250.5"))], "B2": [(Stage.FAILED, 7)]}
    assert said(tmp_path, content) == said(tmp_path, CLEAN) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + 'C3,completed,"1,250"', "row 4: the amount '1,250' can be read in two ways"),
        ("id;status;amount\nC3;completed;1.250", "row 2: the amount '1.250' can be read in two ways"),
        (CLEAN + "C3,completed,1,250.50", "row 4: it has more cells than the header"),
        (CLEAN + "C3,completed,-5", "row 4: the amount '-5' is not a plain number"),
        (CLEAN + "C3,completed", "row 4: it is completed, and has no amount"),
        (CLEAN + "C3,paid,5", "row 4: the status 'paid'"),
        (CLEAN + ",completed,5", "row 4: its id is empty"),
        (CLEAN + "1.23457E+17,completed,5", "row 4: a spreadsheet has rounded its id"),
        ('id,status,amount,note\nA,completed,5,"oh\nB,completed,5,\n', "row 2: a quote is not closed"),
        ("id,status,amount,amount\n", "row 1: there are two columns named amount"),
        ("id,status,amount\n", "lists no orders"),
        ("id,state,amount\nA1,completed,5", "no header row"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN * 30, "larger than 1000 bytes"),
    ],
)
def test_a_doubtful_statement_is_refused_with_its_row_and_the_cause(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(statements, "MOST_BYTES", 1000)
    with pytest.raises(BadStatement, match=message):
        said(tmp_path, content)
