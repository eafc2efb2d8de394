"""Merging an account away, and what is left of it."""

from base64 import b64decode, b64encode

from stellar_sdk import Asset, Keypair, MuxedAccount, xdr
from stellar_sdk.operation import AccountMerge, BumpSequence, ChangeTrust, CreateAccount, ManageData, Payment

from tests.corridor.sandbox.client import NOTHING, XLM, running


def merge_results(record):
    results = xdr.TransactionResult.from_xdr(record["result_xdr"]).result.results
    return [each.tr.account_merge_result for each in results if each.tr and each.tr.account_merge_result]


def merged_stroops(record):
    return [each.source_account_balance.int64 for each in merge_results(record)]


async def exists(client, keypair):
    return {200: True, 404: False}[(await client.get(f"/accounts/{keypair.public_key}")).status]


async def test_a_merge_moves_what_is_left_and_stays_in_both_histories(tmp_path):
    async def check(client):
        assert not await exists(client, alice)
        assert await client.balance(bob) == "19999.9999800"
        for account in (alice, bob):
            path = f"/accounts/{account.public_key}"
            merge = (await client.records(f"{path}/payments"))[-1]
            assert (merge["account"], merge["into"]) == (alice.public_key, bob.public_key)
            assert (merge["type"], "amount" in merge) == ("account_merge", False)
            assert (await client.records(f"{path}/transactions"))[-1]["hash"] == record["hash"]

    async with running(tmp_path) as client:
        alice, bob = await client.accounts(2)
        record = await client.send(alice, Payment(bob.public_key, XLM, "1"), AccountMerge(bob.public_key))
        assert merged_stroops(record) == [9_999 * 10**7 - 200]
        await check(client)
    async with running(tmp_path) as client:
        await check(client)


async def test_a_merged_account_is_created_again_past_its_old_sequence_numbers(client, alice, bob):
    stale = await client.build(alice, NOTHING, skip=1)
    await client.send(alice, AccountMerge(bob.public_key))
    assert await client.offer(stale) == "txNO_ACCOUNT"

    created = (await client.get("/friendbot", addr=alice.public_key)).body
    assert await client.sequence(alice) == created["ledger"] << 32
    assert await client.offer(stale) == "txBAD_SEQ"
    payments = await client.records(f"/accounts/{alice.public_key}/payments")
    assert [each["type"] for each in payments] == ["create_account", "account_merge", "create_account"]


async def test_one_transaction_merges_an_account_and_creates_it_again(client, alice, bob):
    operations = AccountMerge(bob.public_key), CreateAccount(alice.public_key, "2", bob.public_key)
    record = await client.send(alice, *operations, signers=[alice, bob])
    assert await client.balance(alice) == "2.0000000"
    assert await client.sequence(alice) == record["ledger"] << 32


async def test_an_envelope_holds_a_hundred_operations_and_twenty_signatures(client, alice):
    channels = await client.accounts(19)
    merges = [AccountMerge(alice.public_key, each.public_key) for each in channels]
    envelope = await client.build(alice, *[NOTHING] * 81, *merges, signers=[alice, *channels])

    # The SDK will not write a 21st signature. Each takes 72 bytes, after their count.
    raw = b64decode(envelope.to_xdr())
    too_many = raw[: -20 * 72 - 4] + (21).to_bytes(4) + raw[-20 * 72 :] + raw[-72:]
    assert (await client.post(b64encode(too_many).decode())).body["title"] == "Transaction Malformed"

    assert merged_stroops((await client.post(envelope)).body) == [10_000 * 10**7] * 19
    assert await client.balance(alice) == "199999.9990000"
    for channel in channels:
        assert not await exists(client, channel)
        assert (await client.records(f"/accounts/{channel.public_key}/payments"))[-1]["type_i"] == 8


async def test_each_way_that_a_merge_fails(client, alice, bob):
    new, merge = Keypair.random(), AccountMerge(bob.public_key)
    for operations, code, in_xdr in [
        ([AccountMerge(new.public_key)], "op_no_account", "NO_ACCOUNT"),
        ([ChangeTrust(client.usdc), merge], "op_has_sub_entries", "HAS_SUB_ENTRIES"),
        ([ManageData("a", "b"), merge], "op_has_sub_entries", "HAS_SUB_ENTRIES"),
        ([BumpSequence(2**62), merge], "op_seq_num_too_far", "SEQNUM_TOO_FAR"),
        (
            [CreateAccount(new.public_key, "5"), AccountMerge(bob.public_key, new.public_key)],
            "op_seq_num_too_far",
            "SEQNUM_TOO_FAR",
        ),
    ]:
        envelope = await client.build(
            alice, *operations, signers=[alice, new] if operations[-1].source else None
        )
        assert (await client.failure(envelope))["operations"][-1] == code
        assert merge_results(await client.landed(envelope))[0].code.name == f"ACCOUNT_MERGE_{in_xdr}"


async def test_a_merge_into_itself_or_without_consent_is_not_admitted(client, alice, bob):
    for operation, code in [
        (AccountMerge(MuxedAccount(alice.public_key, 1)), "op_malformed"),
        (AccountMerge(alice.public_key, bob.public_key), "op_bad_auth"),
    ]:
        envelope = await client.build(alice, operation, AccountMerge(bob.public_key))
        extras = (await client.post(envelope)).body["extras"]
        assert extras["result_codes"]["operations"] == [code, "op_success"]
        assert merge_results(extras)[-1].source_account_balance.int64 == 0
        assert await client.landed(envelope) is None


async def test_a_later_failure_undoes_the_merge(client, alice, bob):
    envelope = await client.build(alice, AccountMerge(bob.public_key), NOTHING)
    assert (await client.failure(envelope))["operations"] == ["op_success", "op_no_source_account"]
    assert (await client.balance(alice), await client.balance(bob)) == ("9999.9999800", "10000.0000000")


async def test_a_transaction_whose_source_was_merged_earlier_in_the_ledger_still_pays(client, alice, bob):
    client.sandbox.pause()
    orphan = await client.build(alice, NOTHING)
    merge = AccountMerge(bob.public_key, alice.public_key)
    await client.offer(orphan)
    await client.offer(await client.build(bob, merge, signers=[bob, alice], fee=200))
    await client.close_ledgers()
    assert await client.failure(orphan) == {"transaction": "tx_no_source_account"}
    assert (await client.landed(orphan))["fee_charged"] == "100"
    assert await client.balance(bob) == "19999.9999800"


async def test_a_merge_names_muxed_parties(client, alice, bob):
    source, destination = MuxedAccount(alice.public_key, 1), MuxedAccount(bob.public_key, 2)
    await client.send(alice, AccountMerge(destination, source))
    merge = (await client.records("/payments"))[-1]
    assert (merge["account_muxed"], merge["account_muxed_id"]) == (source.account_muxed, "1")
    assert (merge["into_muxed"], merge["into_muxed_id"]) == (destination.account_muxed, "2")


async def test_the_asset_of_a_merged_issuer_can_be_burned_but_not_trusted_anew(client, alice, bob):
    euro = Asset("EUR", alice.public_key)
    mint = Payment(bob.public_key, euro, "5", alice.public_key)
    merge = AccountMerge(bob.public_key, alice.public_key)
    await client.send(bob, ChangeTrust(euro), mint, merge, signers=[bob, alice])
    refused = await client.failure(await client.build(bob, ChangeTrust(euro, "9")))
    assert refused["operations"] == ["op_no_issuer"]
    await client.send(bob, Payment(alice.public_key, euro, "5"), ChangeTrust(euro, "0"))
    assert await client.balance(bob, "EUR") is None
