"""A payout costs the same however many came before it. The cost is counted in SQLite's instructions."""

import sqlite3
from collections import Counter

from stellar_sdk.operation import Payment

from tests.corridor.sandbox.client import XLM, running, visit

# Going over a row takes at least three instructions, so no pass over the history stays under the limit.
HISTORY = 100
LIMIT = 250


class Meter:
    def __init__(self, monkeypatch):
        connect = sqlite3.connect
        self.most = Counter()

        def metered(*arguments):
            database = connect(*arguments)
            database.set_trace_callback(self.begin)
            database.set_progress_handler(self.step, 1)
            return database

        self.begin("")
        monkeypatch.setattr(sqlite3, "connect", metered)

    def begin(self, statement):
        self.statement, self.steps = statement, 0

    def step(self):
        self.steps += 1
        self.most[self.statement] = max(self.most[self.statement], self.steps)

    def over_the_limit(self):
        return [statement for statement, steps in self.most.items() if steps > LIMIT]


async def test_no_query_goes_over_the_history(tmp_path, monkeypatch):
    meter = Meter(monkeypatch)
    async with running(tmp_path) as client:
        holder = await client.holder("100000")
        mxn, ngn = await client.log_in("mxn", holder), await client.log_in("ngn", holder)
        await client.accounts(HISTORY)
        for _ in range(HISTORY):
            first = await mxn.fund(await mxn.order())
            await ngn.fund(await ngn.order())
        await client.close_ledgers(5)

        meter.most.clear()
        for anchor in (mxn, ngn):
            for name, status in [("Ana Ruiz", "completed"), ("Test Refund", "refunded")]:
                order = await anchor.order(name)
                await anchor.fund(order)
                await anchor.reaches(order, status)
        account, transaction = f"/accounts/{holder.public_key}", f"/transactions/{first.body['hash']}"
        for path in ("/", "/fee_stats", "/ledgers/2", account, transaction, f"{transaction}/payments"):
            assert (await client.get(path)).status == 200
        for path in (
            "/ledgers",
            "/payments",
            "/transactions",
            f"{account}/payments",
            f"{account}/transactions",
        ):
            for paging in ({"order": "desc"}, {"cursor": "0"}, {"cursor": first.body["paging_token"]}):
                assert await client.records(path, limit=1, **paging)
        assert meter.over_the_limit() == []

        assert len(mxn.anchor.orders()) == HISTORY + 2
        assert len(meter.over_the_limit()) == 1


async def test_no_query_for_a_quoted_withdrawal_goes_over_the_history(tmp_path, monkeypatch):
    meter = Meter(monkeypatch)
    async with running(tmp_path) as client:
        eur = await visit(client, "eur")
        for _ in range(HISTORY):
            await eur.order(quote_id=(await eur.try_quote()).body["id"])

        meter.most.clear()
        order = await eur.order("Test Update", quote_id=(await eur.try_quote()).body["id"])
        await eur.fund(order)
        record = await eur.reaches(order, "pending_customer_info_update")
        await eur.put_customer(email_address="someone@example.com")
        for path in (
            "/sep6/transactions?asset_code=USDC&limit=1",
            f"/sep6/transaction?stellar_transaction_id={record['stellar_transaction_id']}",
        ):
            assert (await eur.call("GET", path)).status == 200
        assert meter.over_the_limit() == []


async def test_an_anchor_without_orders_asks_nothing(tmp_path, monkeypatch):
    meter = Meter(monkeypatch)
    async with running(tmp_path) as client:
        meter.most.clear()
        await client.account()
        assert not [each for each in meter.most if "FROM orders" in each or "account_payments CROSS" in each]


async def test_a_stream_passes_over_hidden_failures_once(tmp_path, monkeypatch):
    meter = Meter(monkeypatch)
    async with running(tmp_path) as client:
        alice, mxn = await client.account(), await client.log_in("mxn", await client.holder())
        await mxn.order()  # An anchor reads its payments only once it has an order.
        unaffordable = [Payment(mxn.anchor.account, XLM, "20000")] * HISTORY
        await client.failure(await client.build(alice, *unaffordable))
        await client.account()

        meter.most.clear()
        await client.account()
        await client.account()
        assert any("account_payments CROSS JOIN" in statement for statement in meter.most)
        assert meter.over_the_limit() == []
