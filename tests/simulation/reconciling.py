"""After every run, Corridor's own reconciliation has to agree with the checker."""

from corridor.app import open_corridor
from corridor.reconciling.job import reconcile
from corridor.settings import Settings
from tests.simulation.checker import Violation
from tests.simulation.evidence import Account
from tests.simulation.routes import decimal
from tests.simulation.trails import follow

_TRIES = 3  # A fault on a wire may outlast the run.


async def reconciled(run):
    async with open_corridor(Settings.model_validate(run.settings | {"home": run.folder})) as app:
        for _ in range(_TRIES):
            if not (report := await reconcile(app))["unreadable"]:
                break
    return report


def disagreements(report, evidence, violations):
    return [Violation("reconciliation_differs", each) for each in _differences(report, evidence, violations)]


def _differences(report, evidence, violations):
    yield from report["unreadable"]
    for row in report["proof"]:
        account = Account(row["account"], "", row["asset"])
        for side, balances in (("books", evidence.balances), ("network", evidence.on_network)):
            if row[side] != decimal(balances.get(account, 0)):
                yield f"it has {account} at {row[side]} in the column {side}, and the checker does not"
    if not violations:
        # Neither of these two breaks the promise, and a controller must still hear of them.
        bounced = _bounced_unnoticed(evidence)
        found = [each["amount"] for each in report["breaks"] if each["kind"] == "not_covered"]
        if found != _shortfall(evidence):
            yield f"it has customers uncovered by {found}, and the checker by {_shortfall(evidence)}"
        for each in report["breaks"]:
            is_bounce = each["kind"] == "anchor_disagrees" and each["payout"] in bounced
            if each["kind"] != "not_covered" and not is_bounce:
                yield f"only it finds {each['kind']} in {each['payout'] or each['subject']}: {each['cause']}"
    elif not report["breaks"]:
        yield from (f"it misses {each}" for each in violations if _shows_on_stellar(each))


def _bounced_unnoticed(evidence):
    """An entry's key begins with its saga's id."""
    return {
        trail.holds[0].key.partition(":")[0]
        for trail in follow(evidence)[0]
        if trail.request.name == "Test Return" and trail.settlements and not trail.given_back
    }


def _shortfall(evidence):
    """The company has put in no USDC, so whatever it has lost beyond its fees is the customers'."""
    lost = sum(evidence.balances.get(Account(kind), 0) for kind in ("losses", "fees", "capital"))
    return [decimal(lost)] if lost > 0 else []


def _shows_on_stellar(violation):
    twice = violation.check == "moved_twice" and "far side" not in violation.detail
    return twice or violation.check == "books_differ_from_network"
