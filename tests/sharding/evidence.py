"""What the checker goes by: the shards' tables, Horizon, and the anchors' own records."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation.routes import stroops

_POSTINGS = """
    select e.reference, e.kind, a.kind, a.owner, p.amount
    from ledger_entries e cross join unnest(e.accounts, e.amounts) p (account, amount)
    join ledger_accounts a on a.id = p.account where a.asset like 'USDC:%'
"""
_BALANCES = "select kind, owner, balance::bigint from ledger_accounts where asset like 'USDC:%'"
_OUTCOMES = "select id::text, state from transfers union all select id::text, outcome from payouts"


class Posting(NamedTuple):
    shard: int
    reference: str
    entry: str  # Its kind.
    account: str
    owner: str
    amount: int  # A debit is positive.


@dataclass
class Told:
    """What clients asked for, and were answered."""

    deposits: Counter = field(default_factory=Counter)
    accepted: dict = field(default_factory=dict)  # To every id and reference that the request was given.
    declined: set = field(default_factory=set)  # At once, for lack of funds. A repeat may be accepted.


@dataclass
class Evidence:
    told: Told
    outcomes: dict = field(default_factory=dict)  # By id.
    postings: list = field(default_factory=list)
    balances: Counter = field(default_factory=Counter)  # As stored: by shard, kind and owner.
    on_stellar: Counter = field(default_factory=Counter)  # Likewise, for treasuries and escrows.
    deliveries: list = field(default_factory=list)  # Their amounts.
    settlements: list = field(default_factory=list)  # On Stellar: the payer, the payee and the amount.


async def gather(company, http, told):
    evidence, accounts = Evidence(told), {}
    for shard in range(len(company.servers)):
        evidence.outcomes |= dict(await company.sql(shard, _OUTCOMES))
        evidence.postings += [Posting(shard, *each) for each in await company.sql(shard, _POSTINGS)]
        for kind, owner, balance in await company.sql(shard, _BALANCES):
            evidence.balances[shard, kind, owner] = balance
        for account, kind in await company.sql(shard, "select account, kind from stellar_feeds"):
            accounts[account] = shard, kind, ""

    async def read(path, **params):
        async with http.get(f"{company.horizon_url}/accounts/{path}", params=params) as reply:
            return await reply.json(content_type=None)

    treasuries = {account: shard for account, (shard, kind, _) in accounts.items() if kind == "treasury"}
    for account, name in accounts.items():
        (usdc,) = (each for each in (await read(account))["balances"] if each.get("asset_code") == "USDC")
        evidence.on_stellar[name] = stroops(usdc["balance"])
    for account, shard in treasuries.items():
        cursor = "0"
        while page := (await read(f"{account}/payments", cursor=cursor, limit=200))["_embedded"]["records"]:
            evidence.settlements += [
                (shard, treasuries[each["to"]], stroops(each["amount"]))
                for each in page
                if each.get("from") == account and each["to"] in treasuries
            ]
            cursor = page[-1]["paging_token"]

    file = company.settings["home"] / "sandbox" / "sandbox.sqlite"
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as anchors:
        evidence.deliveries = [stroops(each) for (each,) in anchors.execute("select amount from deliveries")]
    return evidence
