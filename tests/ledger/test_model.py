"""Random batches, given to the ledger and to a model that is too simple to be wrong."""

import asyncio
import copy
from collections import Counter
from uuid import uuid4

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import ledger
from corridor.database.connection import connect
from tests.ledger.books import available, deposit, hold, release, reserve, settle

keys, amounts, names = st.sampled_from("abcdefghijklmnop"), st.integers(1, 2), st.sampled_from("xxxy")
operations = st.one_of(
    st.tuples(st.sampled_from(["deposit", "reserve"]), keys, st.none(), amounts, names),
    st.tuples(st.sampled_from(["release", "settle"]), keys, st.sampled_from("RRSa"), amounts, names),
    st.tuples(st.just("reserve"), st.sampled_from("RS"), st.none(), amounts, names),
)
batches = st.lists(st.lists(operations, min_size=1, max_size=2), min_size=1, max_size=6)


class Model:
    def __init__(self):
        self.used, self.closed, self.available, self.held = {}, set(), Counter(), Counter()

    def apply(self, kind, key, closes, amount, name):
        """Returns the refusal's name, if there is one."""
        if key in self.used:
            if self.used[key] == "tombstone":
                return "Tombstoned"
            return None if self.used[key] == (kind, closes, amount, name) else "KeyConflict"
        if closes in self.closed:
            return "HoldClosed"
        if closes and self.used.get(closes) != ("reserve", None, amount, name):
            return "InvalidEntry"
        if kind == "reserve" and self.available[name] < amount:
            return "InsufficientFunds"
        self.used[key] = (kind, closes, amount, name)
        self.closed |= {closes} - {None}
        self.available[name] += {"deposit": 1, "reserve": -1, "release": 1, "settle": 0}[kind] * amount
        self.held[name] += {"deposit": 0, "reserve": 1, "release": -1, "settle": -1}[kind] * amount
        return None


def entry(prefix, kind, key, closes, amount, name):
    build = {"deposit": deposit, "reserve": reserve, "release": release, "settle": settle}[kind]
    return build(prefix + key, *([prefix + closes] if closes else []), amount, prefix + name)


async def agree(database, script, seen):
    model, prefix = Model(), uuid4().hex
    for step in script:
        async with database.begin() as connection:
            if isinstance(step, str):
                found = await ledger.tombstone(connection, prefix + step)
                assert (found is None) == (model.used.setdefault(step, "tombstone") == "tombstone")
                continue
            results = await ledger.post_each(
                connection, [[entry(prefix, *each) for each in one] for one in step]
            )
            for one, result in zip(step, results, strict=True):
                trial = copy.deepcopy(model)
                expected = next(filter(None, (trial.apply(*each) for each in one)), "list")
                assert type(result).__name__ == expected
                model = trial if expected == "list" else model
                seen.add(expected)
            for name in "xy":
                assert await ledger.balance(connection, available(prefix + name)) == model.available[name]
                assert await ledger.balance(connection, hold(prefix + name)) == model.held[name]
    async with database.connect() as connection:
        assert await ledger.verify(connection) == []


def test_the_ledger_agrees_with_a_simple_model(database_url):
    database, seen = connect(database_url), set()

    @seed(20270102)
    @settings(max_examples=60, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
    @given(st.lists(st.one_of(batches, batches.map(list), keys), min_size=8, max_size=14))
    def check(script):
        runner.run(agree(database, script, seen))

    with asyncio.Runner() as runner:
        check()
        runner.run(database.dispose())
    assert seen == {"list", "Tombstoned", "KeyConflict", "HoldClosed", "InvalidEntry", "InsufficientFunds"}
