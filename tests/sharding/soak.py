"""Random transfers and payouts over three shards and three workers, with kills, freezes and partitions."""

import argparse
import os
import secrets
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import uvloop

from tests.sharding.checker import ends, violations
from tests.sharding.plan import MOST_REQUESTS, SHARDS, Transfer, plan_for, shard_of
from tests.sharding.run import new_run

_FEWEST_REQUESTS = 200
_TOMBSTONES = "select count(*) from ledger_entries where kind = 'tombstone'"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.sharding.soak", description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="of requests, without their repeats")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    if not _FEWEST_REQUESTS <= options.count <= MOST_REQUESTS:
        parser.error(f"--count must be from {_FEWEST_REQUESTS} to {MOST_REQUESTS}")
    for name in os.environ:  # They could point the commands at a real database or network.
        if name.startswith("CORRIDOR_") and name != "CORRIDOR_POSTGRES_BIN":
            del os.environ[name]

    folder = Path(tempfile.mkdtemp(prefix=f"corridor-shards-{options.seed}-"))
    print(f"{options.count:,} requests with seed {options.seed}. A failure leaves {folder}", flush=True)
    if not uvloop.run(soak(folder, options.seed, options.count)):
        return 1
    shutil.rmtree(folder)
    return 0


async def soak(folder, seed, count):
    async with new_run(folder) as run:
        await run.carry_out(plan_for(seed, count))
        evidence = await run.evidence()
        print("\n".join(await figures(run, evidence)), flush=True)
        broken = violations(evidence)
        for rule, found in broken.items():
            print(f"\nBroken {len(found):,} times: {rule}", *found[:5], sep="\n  ")
        if not broken:
            await run.company.assert_reconciles()
            print("\nThe check finds nothing, the ledgers verify, and reconciliation is clean.")
        return not broken


async def figures(run, evidence):
    told = evidence.told
    outcomes = [(request, outcome) for request, _, outcome in ends(evidence)]
    outcomes += [(request, "declined for lack of funds") for request in told.declined - told.accepted.keys()]
    transfers = [request for request, _ in outcomes if isinstance(request, Transfer)]
    counts = Counter(f"{type(each).__name__.lower()}, {each.kind}: {outcome}" for each, outcome in outcomes)
    counts = dict(sorted(counts.items())) | {
        "transfers across shards": sum(shard_of(it.source) != shard_of(it.destination) for it in transfers),
        "repeats of requests": run.repeats,
        **{f"faults: {kind}": count for kind, count in sorted(run.faults.items())},
        "tombstones": sum([(await run.company.sql(shard, _TOMBSTONES))[0][0] for shard in range(SHARDS)]),
        "settlements: by command": run.settled_by_command,
        "settlements: for a short treasury": len(evidence.settlements) - run.settled_by_command,
        "seconds": run.seconds,
        **{f"CPU seconds: {name}": seconds for name, seconds in run.cpu_seconds.items()},
    }
    return [f"{count:8,.0f}  {name}" for name, count in counts.items()]


if __name__ == "__main__":
    sys.exit(main())
