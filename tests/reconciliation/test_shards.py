from corridor.reconciling.shards import reconcile_all


async def test_a_statement_is_held_against_every_shard_and_one_that_is_down_stops_no_other(sharded, tmp_path):
    await sharded.pay(customer="globex")
    (delivery,), file = sharded.deliveries(), tmp_path / "statement.csv"
    file.write_text(f"id,status,amount\n{delivery.order_id},completed,100\nunknown,completed,7")
    async with sharded.shard_down(1):
        report = await reconcile_all(sharded.app, statements={"sandbox-mxn": file})
    assert ([each["shard"] for each in report["shards"]], report["breaks"]) == ([0], [])
    assert report["unreadable"] == ["shard 1 cannot be reached"]
    report = await reconcile_all(sharded.app, statements={"sandbox-mxn": file})
    assert [each["subject"] for each in report["breaks"]] == ["statement sandbox-mxn/unknown"]
