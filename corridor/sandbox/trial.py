"""Sample payouts in a running system. All that is reported is read back from it, and from Horizon."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import ledger
from corridor.app import Corridor
from corridor.customers import create_customer, get_customer
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.payouts.views import get_payout
from corridor.plain import Json
from corridor.reconciling.job import reconcile
from corridor.testnet import fund_customer
from corridor.worker import work
from ledger import Kind, format_amount, parse_amount

_CUSTOMER = "demo"
_ACCOUNTS = {"mxn": ("723123456682660854", None), "ngn": ("0000014579", "011")}


class Sample(NamedTuple):
    title: str
    route: str
    amount: str
    name: str
    status: str  # That it should reach,
    payments: Sequence[str]  # with these payments on Stellar, as "treasury>escrow" or "treasury>anchor".


async def run_trial(
    app: Corridor,
    samples: Sequence[Sample],
    anchor_accounts: Sequence[str],
    on_payout: Callable[[Json], None],
) -> Json:
    await create_customer(app, _CUSTOMER)
    await fund_customer(app, _CUSTOMER, "1000")
    payouts, findings = [], []
    for number, sample in enumerate(samples):
        payouts.append(payout := await _pay(app, sample, f"sample-{number}"))
        on_payout(payout)
        if payout["status"] != sample.status:
            findings.append(f"payout {payout['id']} ended {payout['status']}, not {sample.status}")
    async with app.database.connect() as connection:
        findings += [each.detail for each in await ledger.verify(connection)]
    findings += await _wrong_payments(app, samples, payouts, anchor_accounts)
    reconciled = await reconcile(app)
    findings += reconciled["unreadable"] + [each["cause"] for each in reconciled["breaks"]]
    return {"payouts": payouts, "reconciliation": reconciled, "findings": findings}


async def _pay(app: Corridor, sample: Sample, key: str) -> Json:
    account, bank_code = _ACCOUNTS[sample.route]
    request = PayoutRequest(
        customer=_CUSTOMER,
        route=sample.route,
        amount=sample.amount,
        key=key,
        name=sample.name,
        account=account,
        bank_code=bank_code,
    )
    before = await _balances(app)
    payout_id = await create_payout(app, request)
    await work(app, until_idle=True)
    payout = await get_payout(app, payout_id)
    for each in payout["transactions"]:
        record = await app.rails.horizon.transaction(each["hash"])
        each |= {"ledger": record and record.ledger, "memo": record and record.memo}
    return (
        {"title": sample.title, "expected": sample.status}
        | payout
        | {"before": before, "after": await _balances(app)}
    )


async def _wrong_payments(
    app: Corridor, samples: Sequence[Sample], payouts: Sequence[Json], anchor_accounts: Sequence[str]
) -> list[str]:
    """What has left our accounts by Horizon's own lists, against the samples and against our records."""
    ours = app.rails.bridge.accounts
    names = {**dict.fromkeys(anchor_accounts, "anchor"), **ours}
    sent = [
        each
        for account in ours
        for each in (await app.rails.horizon.payments(account, "0")).payments
        if each.sender == account and each.asset != ledger.XLM and each.transaction.successful
    ]
    seen = sorted(
        (f"{names[each.sender]}>{names.get(each.receiver, each.receiver)}", each.amount) for each in sent
    )
    due = sorted((leg, parse_amount(sample.amount)) for sample in samples for leg in sample.payments)
    findings = [] if seen == due else [f"Horizon shows the payments {seen}, and there should be {due}"]
    recorded = {each["hash"] for payout in payouts for each in payout["transactions"]}
    return findings + [
        f"transaction {each} is only {'on record' if each in recorded else 'on the network'}"
        for each in recorded ^ {each.transaction.hash for each in sent}
    ]


async def _balances(app: Corridor) -> dict[str, str]:
    (customer,) = (await get_customer(app, _CUSTOMER)).balances
    amounts = {"customer available": customer.available, "customer hold": customer.hold}
    for kind, held in (await _on_network(app)).items():
        amounts[f"{kind} on Stellar"] = held.get(customer.asset, 0)
    return {name: format_amount(amount) for name, amount in amounts.items()}


async def _on_network(app: Corridor) -> dict[Kind, dict[ledger.Asset, int]]:
    accounts = app.rails.bridge.accounts
    records = {kind: await app.rails.horizon.account(address) for address, kind in accounts.items()}
    return {kind: record.balances if record else {} for kind, record in records.items()}
