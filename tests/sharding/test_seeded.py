"""The soak at a small size, and proof that its check can fail."""

from copy import deepcopy

import pytest

import ledger
from corridor.database.connection import connect
from ledger import Account, Asset, Entry, Kind
from ledger.accounts import due_from
from tests.sharding.checker import RULES, ends, violations
from tests.sharding.plan import FAULTS, plan_for, shard_of
from tests.sharding.run import new_run
from tests.sharding.soak import figures

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(600)]

SPOILERS = {
    "each_request_is_one_saga_with_a_fitting_end": lambda it: it.outcomes.update(unasked="ABORTED"),
    "a_delivered_payout_was_delivered_once_and_no_other_at_all": lambda it: it.deliveries.extend(
        it.deliveries[:1]
    ),
    "balances_follow_from_the_journal": lambda it: it.balances.update({(0, "losses", ""): 1}),
    "the_total_is_conserved_and_is_on_stellar": lambda it: it.on_stellar.subtract({(1, "treasury", ""): 1}),
    "clearing_nets_to_zero_and_is_what_is_still_owed": lambda it: it.settlements.pop(),
}


async def credit_again(company, transfer, reference):
    """As a faulty worker would: a sound entry, under another key."""
    shard = shard_of(transfer.destination)
    ((asset,),) = await company.sql(
        shard, "select distinct asset from ledger_accounts where kind = 'clearing'"
    )
    again = Entry(
        "transfer.credit",
        key="again",
        reference=reference,
        debit={due_from(shard_of(transfer.source), Asset(asset)): transfer.amount},
        credit={Account(Kind.AVAILABLE, Asset(asset), transfer.destination): transfer.amount},
    )
    database = connect(company.url_of(shard))
    async with database.begin() as connection:
        await ledger.post(connection, [again])
    await database.dispose()


async def test_money_is_conserved_through_kills_freezes_and_partitions(tmp_path):
    async with new_run(tmp_path) as run:
        await run.carry_out(plan_for(seed=1, count=300))
        evidence = await run.evidence()
        print(*await figures(run, evidence), sep="\n")
        assert violations(evidence) == {}
        await run.company.assert_reconciles()

        outcomes = {outcome: (request, reference) for request, reference, outcome in ends(evidence)}
        assert outcomes.keys() == {"COMPLETED", "ABORTED", "COMPENSATED", "delivered", "refused"}
        assert run.faults.keys() == set(FAULTS)
        assert len(evidence.settlements) > run.settled_by_command > 0

        for rule, spoil in SPOILERS.items():
            spoil(spoiled := deepcopy(evidence))
            assert violations(spoiled).keys() == {rule}
        await credit_again(run.company, *outcomes["COMPLETED"])
        broken = violations(await run.evidence()).keys()
        assert broken | SPOILERS.keys() == {rule.__name__ for rule in RULES}
        assert "clearing_differs" in (await run.company.attempt("reconcile")).out
