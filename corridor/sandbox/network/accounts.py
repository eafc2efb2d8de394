"""Accounts, and changes to them that can still be thrown away."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

BASE_RESERVE = 5_000_000


class Trustline(NamedTuple):
    balance: int
    limit: int
    modified_ledger: int


@dataclass(slots=True)
class Account:
    id: str
    balance: int
    sequence: int = 0
    sequence_ledger: int = 0
    sequence_time: int = 0
    modified_ledger: int = 0
    modified_time: int = 0
    trustlines: dict[str, Trustline] = field(default_factory=dict)  # by "CODE:ISSUER"
    data: dict[str, str] = field(default_factory=dict)  # values in base64

    @property
    def subentries(self) -> int:
        return len(self.trustlines) + len(self.data)

    @property
    def spendable(self) -> int:
        return self.balance - (2 + self.subentries) * BASE_RESERVE


class Draft:
    """The accounts as they would be in a ledger. What lies beneath is copied before it is changed."""

    def __init__(self, beneath: Callable[[str], Account | None], ledger: int, close_time: int) -> None:
        self._beneath = beneath
        self.ledger = ledger
        self.close_time = close_time
        self.changed: dict[str, Account | None] = {}  # None once removed

    @property
    def starting_sequence(self) -> int:
        """The sequence number of an account that is created in this ledger."""
        return self.ledger << 32

    def get(self, account_id: str) -> Account | None:
        return self.changed[account_id] if account_id in self.changed else self._beneath(account_id)

    def create(self, account_id: str, balance: int) -> Account:
        account = self.changed[account_id] = Account(
            account_id,
            balance,
            sequence=self.starting_sequence,
            modified_ledger=self.ledger,
            modified_time=self.close_time,
        )
        return account

    def remove(self, account_id: str) -> None:
        self.changed[account_id] = None

    def edit(self, account_id: str) -> Account:
        account = self.get(account_id)
        if account is None:
            raise KeyError(account_id)
        if account_id not in self.changed:
            account = self.changed[account_id] = replace(
                account,
                modified_ledger=self.ledger,
                modified_time=self.close_time,
                trustlines=dict(account.trustlines),
                data=dict(account.data),
            )
        return account

    def set_sequence(self, account_id: str, sequence: int) -> None:
        account = self.edit(account_id)
        account.sequence = sequence
        account.sequence_ledger = self.ledger
        account.sequence_time = self.close_time
