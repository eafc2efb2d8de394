"""What the network refuses before it reaches a ledger: no fee is charged, and no sequence is used."""

import time
from base64 import b64decode, b64encode

import pytest
from stellar_sdk import Account, Keypair, TransactionBuilder, xdr
from stellar_sdk.operation import CreateAccount, ManageData, Payment, SetOptions

from tests.corridor.sandbox.client import NOTHING, XLM


async def test_refusals_cost_nothing_and_leave_the_sequence(client, alice, bob):
    now, ledger, sequence = int(time.time()), await client.latest_ledger(), await client.sequence(alice)

    def ledgers(first, last):
        return lambda builder: builder.set_ledger_bounds(first, last)

    cases = [
        ("tx_bad_auth", "txBAD_AUTH", {"signers": []}),
        ("tx_bad_auth", "txBAD_AUTH", {"signers": [bob]}),
        ("tx_bad_auth_extra", "txBAD_AUTH_EXTRA", {"signers": [alice, bob]}),
        ("tx_bad_seq", "txBAD_SEQ", {"skip": 1}),
        ("tx_bad_seq", "txBAD_SEQ", {"skip": -1}),
        ("tx_insufficient_fee", "txINSUFFICIENT_FEE", {"fee": 99}),
        ("tx_too_early", "txTOO_EARLY", {"times": (now + 600, 0)}),
        ("tx_too_late", "txTOO_LATE", {"times": (0, now - 1)}),
        ("tx_too_early", "txTOO_EARLY", {"prepare": ledgers(ledger + 10**6, 0)}),
        ("tx_too_late", "txTOO_LATE", {"prepare": ledgers(0, ledger)}),
        # The order of the checks: bounds, fee, sequence, signatures.
        ("tx_too_late", "txTOO_LATE", {"times": (0, 1), "fee": 1, "skip": 1, "signers": []}),
        ("tx_insufficient_fee", "txINSUFFICIENT_FEE", {"fee": 1, "skip": 1, "signers": []}),
        ("tx_bad_seq", "txBAD_SEQ", {"skip": 1, "signers": []}),
    ]
    for code, xdr_code, options in cases:
        envelope = await client.build(alice, NOTHING, **options)
        assert await client.failure(envelope) == {"transaction": code}
        assert await client.offer(envelope) == xdr_code
    assert (await client.balance(alice), await client.sequence(alice)) == ("10000.0000000", sequence)


async def test_a_signature_counts_once_and_only_for_this_network(client, alice):
    twice = await client.build(alice, NOTHING)
    twice.signatures *= 2
    assert await client.offer(twice) == "txBAD_AUTH_EXTRA"

    client.passphrase = "Another Network"
    assert await client.offer(await client.build(alice, NOTHING)) == "txBAD_AUTH"


async def test_each_operation_needs_its_source_to_sign(client, alice, bob):
    theft = Payment(alice.public_key, XLM, "1", source=bob.public_key)
    codes = await client.failure(await client.build(alice, NOTHING, theft))
    assert codes == {"transaction": "tx_failed", "operations": ["op_success", "op_bad_auth"]}


async def test_the_source_must_exist(client):
    stranger = Keypair.random()
    builder = TransactionBuilder(Account(stranger.public_key, 1), client.passphrase, 100)
    envelope = builder.append_operation(NOTHING).add_time_bounds(0, 0).build()
    envelope.sign(stranger)
    assert await client.failure(envelope) == {"transaction": "tx_no_source_account"}


async def test_a_fee_cannot_come_out_of_the_reserve(client, alice):
    poor = Keypair.random()
    await client.send(alice, CreateAccount(poor.public_key, "1.0000099"))
    assert await client.offer(await client.build(poor, NOTHING)) == "txINSUFFICIENT_BALANCE"


async def test_admission_needs_two_close_intervals_of_headroom(client, alice):
    client.sandbox.ledger_seconds = 300
    now = int(time.time())
    assert await client.offer(await client.build(alice, NOTHING, times=(0, now + 590))) == "txTOO_LATE"
    assert await client.offer(await client.build(alice, NOTHING, times=(0, now + 900))) == "PENDING"


async def test_empty_and_malformed_operations_are_refused(client, alice, bob):
    assert await client.offer(await client.build(alice)) == "txMISSING_OPERATION"
    for operation, code in [
        (Payment(bob.public_key, XLM, "0"), "op_malformed"),
        (CreateAccount(alice.public_key, "5"), "op_malformed"),
        (ManageData("two\nlines", "x"), "op_data_invalid_name"),
    ]:
        envelope = await client.build(alice, operation)
        assert (await client.failure(envelope))["operations"] == [code]
        assert await client.landed(envelope) is None


async def test_a_fee_bump_is_checked_outside_and_inside(client, alice, bob):
    inner = await client.build(alice, NOTHING, fee=300)
    assert await client.offer(client.bump(bob, inner, 599)) == "txINSUFFICIENT_FEE"
    assert await client.offer(client.bump(bob, inner, 600, signers=[alice])) == "txBAD_AUTH"
    assert await client.offer(client.bump(bob, inner, 600, signers=[bob, alice])) == "txBAD_AUTH_EXTRA"
    assert await client.offer(client.bump(Keypair.random(), inner, 600)) == "txNO_ACCOUNT"
    assert await client.offer(client.bump(bob, inner, 10**12)) == "txINSUFFICIENT_BALANCE"

    late = client.bump(bob, await client.build(alice, NOTHING, skip=1), 200)
    extras = (await client.post(late)).body["extras"]
    assert extras["result_codes"] == {
        "transaction": "tx_fee_bump_inner_failed",
        "inner_transaction": "tx_bad_seq",
    }
    pair = xdr.TransactionResult.from_xdr(extras["result_xdr"]).result.inner_result_pair
    assert pair.transaction_hash.hash == late.transaction.inner_transaction_envelope.hash()
    assert pair.result.result.code == xdr.TransactionResultCode.txBAD_SEQ


@pytest.mark.parametrize("path", ["/transactions", "/transactions_async"])
async def test_what_is_not_modelled_is_refused_by_name(client, alice, path):
    for name, prepare in [
        ("set_options", lambda builder: builder.append_operation(SetOptions(home_domain="example.com"))),
        ("minimum sequence", lambda builder: builder.set_min_sequence_number(0)),
        ("minimum sequence", lambda builder: builder.set_min_sequence_age(5)),
        ("extra signers", lambda builder: builder.add_extra_signer(alice.public_key)),
    ]:
        reply = await client.post(await client.build(alice, NOTHING, prepare=prepare), path)
        assert (reply.status, reply.body["title"]) == (400, "Not Modelled")
        assert name in reply.body["detail"]


async def test_damaged_envelopes_are_refused(client, alice, bob):
    operations = [Payment(bob.public_key, client.usdc, "1"), ManageData("key", "value")]
    envelope = await client.build(alice, *operations, prepare=lambda builder: builder.add_text_memo("hello"))
    raw = b64decode(envelope.to_xdr())
    for text in ["", "not base64", "é", b64encode(raw[:-1]).decode(), b64encode(raw + bytes(4)).decode()]:
        assert (await client.post(text)).body["title"] == "Transaction Malformed"
    for at in range(len(raw)):
        damaged = raw[:at] + bytes([raw[at] ^ 0x81]) + raw[at + 1 :]
        assert (await client.post(b64encode(damaged).decode(), "/transactions_async")).status == 400
