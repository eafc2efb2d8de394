import asyncio

REFERENCE = "ab" * 32


async def test_the_first_funding_of_a_reference_is_final(ngn):
    first, second = await ngn.order(), await ngn.order()
    assert (await ngn.far_side("GET", REFERENCE)).status == 404
    record = (await ngn.put_funding(REFERENCE, first)).body
    assert record == {
        "reference": REFERENCE,
        "status": "funded",
        "at": record["at"],
        "destination": ngn.anchor.account,
        "memo_type": "hash",
        "memo": first["stellar_memo"],
        "asset": f"USDC:{ngn.client.usdc.issuer}",
        "amount": "100.0000000",
        "refunded": "0.0000000",
    }
    for reply in [
        await ngn.put_funding(REFERENCE, first),
        await ngn.put_funding(REFERENCE.upper(), second),
        await ngn.far_side("POST", f"{REFERENCE}/tombstone"),
        await ngn.far_side("GET", REFERENCE),
    ]:
        assert (reply.status, reply.body) == (200, record)
    assert [each.order_id for each in ngn.anchor.deliveries()] == [first["id"]]


async def test_a_tombstone_stops_a_late_funding(ngn):
    order = await ngn.order()
    record = (await ngn.far_side("POST", f"{REFERENCE}/tombstone")).body
    assert record == {"reference": REFERENCE, "status": "tombstoned", "at": record["at"]}
    assert (await ngn.put_funding(REFERENCE, order)).body == record
    assert (await ngn.show(order))["status"] == "pending_sender"


async def test_racing_writers_get_the_same_record(ngn):
    orders = [await ngn.order() for _ in range(4)]
    writes = [ngn.put_funding(REFERENCE, order) for order in orders]
    first, *others = await asyncio.gather(*writes, ngn.far_side("POST", f"{REFERENCE}/tombstone"))
    assert all(other.body == first.body for other in others)
    assert len(ngn.anchor.deliveries()) == (first.body["status"] == "funded")


async def test_a_funding_that_fits_no_waiting_order_is_kept_but_pays_nobody(ngn):
    order, stranger = await ngn.order(), ngn.keypair.public_key
    strays = [
        {"destination": stranger},
        {"asset": f"USDC:{stranger}"},
        {"memo": "other"},
        {"memo_type": "text"},
    ]
    for number, changes in enumerate(strays):
        assert (await ngn.put_funding(f"{number:064x}", order, **changes)).body["status"] == "funded"
    assert ngn.anchor.deliveries() == []

    await ngn.fund(order)
    assert (await ngn.put_funding(REFERENCE, order)).body["status"] == "funded"
    assert len(ngn.anchor.deliveries()) == 1


async def test_bad_input_leaves_the_reference_unused(ngn):
    order = await ngn.order()
    for changes in [
        {"amount": 100},
        {"amount": "0"},
        {"destination": "G"},
        {"asset": "USDC"},
        {"memo_type": "x"},
    ]:
        assert (await ngn.put_funding(REFERENCE, order, **changes)).status == 400
    assert (await ngn.put_funding("abc", order)).status == 400
    assert (await ngn.far_side("PUT", REFERENCE, data=b"{")).status == 400
    assert (await ngn.far_side("GET", REFERENCE)).status == 404
