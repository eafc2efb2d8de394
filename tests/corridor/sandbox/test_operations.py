"""What transactions do once they are in a ledger."""

import pytest
from stellar_sdk import Asset, Keypair, MuxedAccount, xdr
from stellar_sdk.operation import BumpSequence, ChangeTrust, CreateAccount, ManageData, Payment
from stellar_sdk.sep.exceptions import AccountRequiresMemoError

from tests.corridor.sandbox.client import NOTHING, XLM


def xdr_code(record):
    """Name the last operation's result, as the SDK reads it from the XDR."""
    result = xdr.TransactionResult.from_xdr(record["result_xdr"]).result.results[-1]
    if result.tr is None:
        return result.code.name
    return getattr(result.tr, f"{result.tr.type.name.lower()}_result").code.name


async def test_a_payment_moves_the_amount_and_charges_the_base_fee(client, alice, bob):
    sequence = await client.sequence(alice)
    record = await client.send(alice, Payment(bob.public_key, XLM, "12.5"), fee=5000)
    assert (record["fee_charged"], record["max_fee"], xdr_code(record)) == ("100", "5000", "PAYMENT_SUCCESS")
    assert (await client.balance(alice), await client.balance(bob)) == ("9987.4999900", "10012.5000000")
    assert await client.sequence(alice) == sequence + 1


async def test_a_failed_transaction_pays_its_fee_and_is_rolled_back(client, alice, bob):
    sequence = await client.sequence(alice)
    envelope = await client.build(
        alice, Payment(bob.public_key, XLM, "1"), Payment(bob.public_key, XLM, "9999")
    )
    codes = {"transaction": "tx_failed", "operations": ["op_success", "op_underfunded"]}
    assert await client.failure(envelope) == codes
    assert await client.failure(envelope) == codes  # from history, not run again
    assert (await client.landed(envelope))["successful"] is False
    assert (await client.balance(alice), await client.balance(bob)) == ("9999.9999800", "10000.0000000")
    assert await client.sequence(alice) == sequence + 1


async def test_each_way_that_an_operation_fails(client, bob):
    holder, small, absent, usdc = (
        await client.holder("10"),
        await client.holder("1"),
        Keypair.random(),
        client.usdc,
    )
    poor = Keypair.random()
    await client.send(small, ChangeTrust(usdc, "5"), CreateAccount(poor.public_key, "1.4"))
    new, full = absent.public_key, small.public_key
    for source, operation, code, in_xdr in [
        (holder, Payment(new, XLM, "1"), "op_no_destination", "PAYMENT_NO_DESTINATION"),
        (holder, Payment(bob.public_key, usdc, "1"), "op_no_trust", "PAYMENT_NO_TRUST"),
        (bob, Payment(full, usdc, "1"), "op_src_no_trust", "PAYMENT_SRC_NO_TRUST"),
        (holder, Payment(full, usdc, "4.0000001"), "op_line_full", "PAYMENT_LINE_FULL"),
        (small, Payment(holder.public_key, usdc, "1.0000001"), "op_underfunded", "PAYMENT_UNDERFUNDED"),
        (poor, Payment(full, XLM, "0.4"), "op_underfunded", "PAYMENT_UNDERFUNDED"),
        (bob, CreateAccount(full, "5"), "op_already_exists", "CREATE_ACCOUNT_ALREADY_EXIST"),
        (bob, CreateAccount(new, "0.9999999"), "op_low_reserve", "CREATE_ACCOUNT_LOW_RESERVE"),
        (poor, CreateAccount(new, "1"), "op_underfunded", "CREATE_ACCOUNT_UNDERFUNDED"),
        (poor, ChangeTrust(usdc), "op_low_reserve", "CHANGE_TRUST_LOW_RESERVE"),
        (bob, ChangeTrust(Asset("EUR", new)), "op_no_issuer", "CHANGE_TRUST_NO_ISSUER"),
        (holder, ChangeTrust(usdc, "9"), "op_invalid_limit", "CHANGE_TRUST_INVALID_LIMIT"),
        (bob, ChangeTrust(usdc, "0"), "op_invalid_limit", "CHANGE_TRUST_INVALID_LIMIT"),
        (poor, ManageData("a", "b"), "op_low_reserve", "MANAGE_DATA_LOW_RESERVE"),
        (bob, ManageData("a", None), "op_data_name_not_found", "MANAGE_DATA_NAME_NOT_FOUND"),
        (bob, BumpSequence(0, source=new), "op_no_source_account", "opNO_ACCOUNT"),
    ]:
        envelope = await client.build(
            source, operation, signers=[source, absent] if operation.source else None
        )
        assert (await client.failure(envelope))["operations"] == [code]
        assert xdr_code(await client.landed(envelope)) == in_xdr


async def test_an_issuer_mints_and_burns(client):
    holder, issuer = await client.holder("10"), client.sandbox.issuer
    await client.send(holder, Payment(holder.public_key, client.usdc, "3"))
    assert await client.balance(holder, "USDC") == "10.0000000"
    await client.send(holder, Payment(issuer.public_key, client.usdc, "10"), ChangeTrust(client.usdc, "0"))
    assert (await client.balance(holder, "USDC"), await client.balance(issuer, "USDC")) == (None, None)


async def test_muxed_parties_move_their_accounts_money(client, alice, bob):
    source, destination = MuxedAccount(alice.public_key, 2**64 - 1), MuxedAccount(bob.public_key, 0)
    await client.send(alice, Payment(destination, XLM, "5", source))
    payment = (await client.records(f"/accounts/{bob.public_key}/payments"))[-1]
    assert (payment["from"], payment["from_muxed"]) == (alice.public_key, source.account_muxed)
    assert (payment["to"], payment["to_muxed"]) == (bob.public_key, destination.account_muxed)
    assert (payment["from_muxed_id"], payment["to_muxed_id"]) == (str(2**64 - 1), "0")
    assert await client.balance(bob) == "10005.0000000"


async def test_data_entries_are_set_and_deleted(client, alice):
    await client.send(alice, ManageData("kept", "1"), ManageData("gone", "2"))
    await client.send(alice, ManageData("gone", None))
    account = (await client.get(f"/accounts/{alice.public_key}")).body
    assert (account["data"], account["subentry_count"]) == ({"kept": "MQ=="}, 1)


async def test_a_trustline_shows_its_limit(client, alice):
    for limit, shown in [(None, "922337203685.4775807"), ("12.5", "12.5000000")]:
        await client.send(alice, ChangeTrust(client.usdc, limit))
        assert (await client.get(f"/accounts/{alice.public_key}")).body["balances"][0]["limit"] == shown


async def test_the_sdk_sees_that_an_account_requires_a_memo(client, alice, bob):
    await client.send(bob, ManageData("config.memo_required", "1"))
    with pytest.raises(AccountRequiresMemoError):
        await client.server.submit_transaction(await client.build(alice, Payment(bob.public_key, XLM, "1")))


async def test_a_bumped_sequence_spoils_a_transaction_later_in_the_same_ledger(client, alice, bob):
    client.sandbox.pause()
    target = await client.sequence(alice) + 50
    spoiled = await client.build(alice, Payment(bob.public_key, XLM, "1"))
    await client.offer(spoiled)
    await client.offer(
        await client.build(bob, BumpSequence(target, alice.public_key), signers=[bob, alice], fee=200)
    )
    await client.close_ledgers()
    assert await client.failure(spoiled) == {"transaction": "tx_bad_seq"}
    assert (await client.balance(alice), await client.sequence(alice)) == ("9999.9999900", target)


async def test_a_fee_bump_is_paid_by_its_own_source_and_known_by_both_hashes(client, alice, bob):
    inner = await client.build(alice, Payment(bob.public_key, XLM, "1"))
    outer = client.bump(bob, inner, 1000)
    record = await client.server.submit_transaction(outer)
    assert (record["fee_account"], record["fee_charged"]) == (bob.public_key, "200")
    assert (await client.balance(alice), await client.balance(bob)) == ("9999.0000000", "10000.9999800")

    by_inner = await client.landed(inner)
    assert (by_inner["hash"], by_inner["fee_bump_transaction"]["hash"]) == (
        inner.hash_hex(),
        outer.hash_hex(),
    )
    [payment] = await client.records(f"/transactions/{inner.hash_hex()}/payments")
    assert payment["transaction_hash"] == outer.hash_hex()
    assert (await client.post(inner)).body["paging_token"] == record["paging_token"]


async def test_a_v0_envelope_lands(client, alice):
    envelope = await client.build(alice, NOTHING)
    envelope.transaction.v1 = False
    assert envelope.to_xdr_object().v0
    assert (await client.post(envelope)).body["hash"] == envelope.hash_hex()


async def test_memos_and_bounds_are_recorded(client, alice):
    for prepare, expected in [
        (lambda builder: builder.add_id_memo(0), ("id", "0")),
        (lambda builder: builder.add_text_memo(b"\xffok"), ("text", "\ufffdok")),
        (lambda builder: builder.add_return_hash_memo(bytes(32)), ("return", "A" * 43 + "=")),
        (lambda builder: builder.set_ledger_bounds(1, 10**9), ("none", None)),
    ]:
        record = await client.send(alice, NOTHING, prepare=prepare, times=(1, 2**64 - 1))
        assert (record["memo_type"], record.get("memo")) == expected
    assert record["preconditions"] == {
        "timebounds": {"min_time": "1", "max_time": str(2**64 - 1)},
        "ledgerbounds": {"min_ledger": 1, "max_ledger": 10**9},
    }
