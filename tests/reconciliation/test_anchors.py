"""The anchors' word, from their API and from statement files."""

from decimal import Decimal

import pytest

from anchors import Order, Stage
from corridor.reconciling.job import reconcile
from ledger import UNIT
from reconciliation import statements
from reconciliation.statements import BadStatement, read_statement
from tests.reconciliation.reports import kinds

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

    del anchor.orders[slow.order]
    unread = await reconcile(history.app)
    assert (unread["status"], len(unread["breaks"]), anchor.asked) == ("incomplete", 1, 22)

    anchor.orders[slow.order] = delivered
    assert (kinds(await reconcile(history.app)), anchor.asked) == ([], 23)
    assert (kinds(await reconcile(history.app)), anchor.asked) == ([], 23)
    anchor.orders["1"] = Order(Stage.FAILED, "refunded", refunded=True)
    assert (kinds(await reconcile(history.app, full=True)), anchor.asked) == (["anchor_disagrees"], 44)


async def test_an_anchor_that_is_down_is_not_asked_about_every_order(history):
    await history.deliver(300)
    history.anchor.orders.clear()
    report = await reconcile(history.app)
    assert report["unreadable"] == ["anchor bank left 300 of its orders unanswered: it has lost the order"]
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
