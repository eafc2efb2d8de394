"""Matching, in two passes: SQL sets aside the transactions that agree, and the rest are paired one to one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from ledger.batching import whole_tables
from reconciliation.lines import Line, lines_with

# Beside those that differ: the ones that agree, but pay under a reference that has paid before.
_ALL = """
    select transaction from reconciliation_lines
    where bucket in (select bucket from reconciliation_lines group by bucket having sum(digest) <> 0)
    group by transaction having sum(digest) <> 0
    union
    select transaction from reconciliation_lines where tag = any(array(
        select tag from reconciliation_lines where tag is not null and booked_at is not null
        group by tag, account having count(*) > 1
    ))
"""
_NEW = """
    select transaction from (select distinct transaction from reconciliation_lines where id > :after) new
    where (select sum(digest) from reconciliation_lines where transaction = new.transaction) <> 0
    union
    select twin.transaction from reconciliation_lines new, lateral (
        select unnest(array_agg(transaction)) as transaction from reconciliation_lines
        where tag = new.tag and account = new.account and booked_at is not null having count(*) > 1
    ) twin where new.id > :after and new.tag is not null and new.booked_at is not null
"""


@dataclass
class Pairing:
    """One transaction's lines. Each is in exactly one of these lists, or was reversed in the books."""

    same: list[tuple[Line, Line]] = field(default_factory=list)  # The books' line, then the network's.
    different: list[tuple[Line, Line]] = field(default_factory=list)
    only_booked: list[Line] = field(default_factory=list)
    only_on_network: list[Line] = field(default_factory=list)


async def suspects(connection: AsyncConnection, after_line: int) -> list[str]:
    """Of the transactions with a line after this one, those that need a closer look."""
    if after_line:
        return list(await connection.scalars(text(_NEW), {"after": after_line}))
    async with whole_tables(connection):
        return list(await connection.scalars(text(_ALL)))


async def pair_all(connection: AsyncConnection, transactions: Collection[str]) -> dict[str, Pairing]:
    lines = defaultdict(list)
    for each in await lines_with(connection, "transaction", transactions):
        lines[each.transaction].append(each)
    return {transaction: pair(its_lines) for transaction, its_lines in lines.items()}


def pair(lines: Sequence[Line]) -> Pairing:
    # Those that say the most choose first, or a vaguer line could take their partner.
    booked = sorted((it for it in lines if it.is_booked), key=lambda it: not (it.tag or it.customer))
    seen = [each for each in lines if not each.is_booked]
    pairing = Pairing(only_booked=booked, only_on_network=seen)
    pairing.same = _take_pairs(booked, seen, lambda a, b: _agree(a, b) and b.name in a.name)
    pairing.same += _take_pairs(booked, seen, _agree)
    reversals = [each for each in booked if each.amount > 0]
    for reversal, _ in _take_pairs(
        reversals, booked, lambda a, b: (a.purse, a.amount) == (b.purse, -b.amount)
    ):
        booked.remove(reversal)
    pairing.different = _take_pairs(booked, seen, _correspond)
    return pairing


def _agree(booked: Line, seen: Line) -> bool:
    return (
        (booked.purse, booked.amount, booked.is_fee) == (seen.purse, seen.amount, seen.is_fee)
        and (not booked.tag or (booked.tag, booked.party, booked.memo) == (seen.tag, seen.party, seen.memo))
        and booked.customer in (None, seen.customer)
    )


def _correspond(booked: Line, seen: Line) -> bool:
    return (booked.account, booked.is_fee) == (seen.account, seen.is_fee) and booked.amount * seen.amount > 0


def _take_pairs(
    left: list[Line], right: list[Line], fit: Callable[[Line, Line], bool]
) -> list[tuple[Line, Line]]:
    pairs = []
    for each in list(left):
        if partner := next((other for other in right if fit(each, other)), None):
            pairs.append((each, partner))
            left.remove(each)
            right.remove(partner)
    return pairs
