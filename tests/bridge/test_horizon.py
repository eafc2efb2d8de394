"""The client against replies recorded from real Horizon servers, served over HTTP."""

from base64 import b64decode
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import aiohttp
import pytest
from aiohttp import web

from bridge import BridgeError, Unavailable
from bridge.horizon import Horizon, Submission, result_code
from ledger import XLM, format_amount
from tests.proxy import serving
from tests.samples import sample, sample_names

NAMES = [name.removeprefix("horizon/").removesuffix(".json") for name in sample_names("horizon")]
# Horizon lists these under /operations only, which the client never asks for.
NOT_IN_PAYMENTS = {"op_claim_claimable_balance", "op_clawback", "op_create_claimable_balance"}
SUBMISSIONS = {
    "async_201_pending": Submission(True, "PENDING"),
    "async_409_duplicate": Submission(True, "DUPLICATE"),
    "async_503_try_again_later": Submission(False, "TRY_AGAIN_LATER"),
    "async_400_error_bad_seq": Submission(False, "txBAD_SEQ"),
    "async_400_error_old_field_name": Submission(False, "ERROR"),
}
TRANSACTIONS = [name for name in NAMES if name.startswith(("tx_", "submit_200"))]
PAYMENTS = [
    name for name in NAMES if name.startswith(("op_", "page_payments")) and name not in NOT_IN_PAYMENTS
]
PROBLEMS = [name for name in NAMES if name.startswith(("problem_", "submit_4", "submit_5", "async_500"))]


def recorded(name):
    return sample(f"horizon/{name}.json")


def page(*records):
    return {"_embedded": {"records": records}}


@asynccontextmanager
async def answering(body, status=200):
    async def reply(request):
        return (
            web.Response(status=status, text=body)
            if isinstance(body, str)
            else web.json_response(body, status=status)
        )

    async with serving(reply) as url, aiohttp.ClientSession() as session:
        yield Horizon(session, url + "/api-key", "A network")


def test_every_sample_is_read_below_or_can_never_be_met():
    single = {"root", "account", "ledger", "page_transactions_memo_hash"}
    never_asked_for = NOT_IN_PAYMENTS | {"fee_stats"}
    assert {*single, *SUBMISSIONS, *TRANSACTIONS, *PAYMENTS, *PROBLEMS, *never_asked_for} == set(NAMES)


async def test_the_root_tells_a_wrong_network():
    async with answering(recorded("root")) as horizon:
        assert (await horizon.root()).elder_ledger == 2
        with pytest.raises(BridgeError, match="serves the network 'Public Global Stellar Network"):
            await horizon.check_network()


async def test_an_account_with_pool_shares():
    async with answering(recorded("account")) as horizon:
        account = await horizon.account("G")
    assert (account.sequence, account.balances[XLM]) == (160470889244710503, 100257670792)
    assert account.balances["AQUA:GBNZILSTVQZ4R7IKQDGHYGY2QXL5QOFJYQMXPKWRRM5PAV7Y4M67AQUA"] == 857291030749


async def test_a_ledger():
    async with answering(recorded("ledger")) as one, answering(page(recorded("ledger"))) as many:
        header = await one.ledger(1)
        assert await many.latest_ledger() == header
    assert (header.sequence, header.closed_at) == (52425760, datetime(2024, 7, 5, 0, 33, 24, tzinfo=UTC))
    assert (header.hash[:6], header.previous_hash[:6]) == ("c0e25d", "fa3c81")


@pytest.mark.parametrize("name", TRANSACTIONS)
async def test_a_transaction(name):
    body = recorded(name)
    async with answering(body) as horizon:
        found = await horizon.transaction("hash")
    assert (found.hash, str(found.sequence), str(found.fee)) == (
        body["hash"],
        body["source_account_sequence"],
        body["fee_charged"],
    )
    assert (
        (found.inner_hash != found.hash) == (found.fee_payer != found.source) == ("inner_transaction" in body)
    )
    assert bytes.fromhex(found.memo.value).decode() == body.get("memo", "")
    assert (
        found.successful == (name != "tx_failed_memo_none") == (result_code(found.result_xdr) == "txSUCCESS")
    )


async def test_a_page_of_old_transactions():
    body = recorded("page_transactions_memo_hash")
    async with answering(body) as horizon:
        found = [each async for each in horizon.transactions("G")]
    first = body["_embedded"]["records"][0]
    assert len(found) == len(body["_embedded"]["records"])
    assert (found[0].memo, found[0].fee) == (f"hash:{b64decode(first['memo']).hex()}", 100)


@pytest.mark.parametrize("name", PAYMENTS)
async def test_a_payment_of_any_kind(name):
    body = recorded(name)
    for record in body["_embedded"]["records"] if name.startswith("page") else [body]:
        told = record.get("asset_balance_changes", [record])[0]
        receiver = told.get("to") or told.get("into") or told["account"]
        # Few samples were recorded with join=transactions, which the client always asks for.
        async with answering(page({"transaction": recorded("tx_memo_text")} | record)) as horizon:
            found = await horizon.payments(receiver, "0")
            assert (await horizon.payments("someone else", "0")).payments == []
        (payment,) = found.payments
        amount = told.get("amount", told.get("starting_balance"))
        assert (found.cursor, payment.receiver) == (record["paging_token"], receiver)
        assert payment.sender == (told.get("from") or told.get("funder") or told["account"])
        assert (payment.asset.code, payment.asset.issuer) == (
            told.get("asset_code", "XLM"),
            told.get("asset_issuer"),
        )
        assert format_amount(payment.amount).startswith(amount) if amount else payment.amount is None
        assert payment.receiver_id == told.get("destination_muxed_id")
        assert payment.sender_id == ("5123456789" if "muxed" in name else None)


@pytest.mark.parametrize("name", SUBMISSIONS)
async def test_an_answer_to_a_submission(name):
    async with answering(recorded(name), int(name.split("_")[1])) as horizon:
        assert await horizon.submit("xdr") == SUBMISSIONS[name]


@pytest.mark.parametrize("name", PROBLEMS)
async def test_a_problem_is_never_taken_for_an_answer(name):
    async with answering(recorded(name), int(name.split("_")[1])) as horizon:
        for request in (horizon.submit("xdr"), horizon.payments("G", "0"), horizon.latest_ledger()):
            with pytest.raises(Unavailable, match=r"^Horizon at http://127.0.0.1:\d+ "):
                await request


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("submit_400_op_no_destination", "PAYMENT_NO_DESTINATION"),
        ("submit_400_op_no_source_account", "opNO_ACCOUNT"),
        ("submit_400_tx_insufficient_fee", "txINSUFFICIENT_FEE"),
        ("submit_400_tx_no_source_account", "txNO_ACCOUNT"),
    ],
)
def test_the_cause_in_a_result(name, code):
    assert result_code(recorded(name)["extras"]["result_xdr"]) == code


@pytest.mark.parametrize("body", ["<html>", "null", "[]", "{}", page(), page({"sequence": 1})], ids=str)
async def test_nonsense_is_no_answer(body):
    async with answering(body) as horizon:
        with pytest.raises(Unavailable, match="cannot be read"):
            await horizon.latest_ledger()
