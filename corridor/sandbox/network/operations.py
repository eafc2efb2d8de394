"""The operations that the sandbox models. Each answers with one of Horizon's result codes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from stellar_sdk.xdr import OperationType

from corridor.sandbox.network.accounts import BASE_RESERVE, Account, Draft, Trustline

NATIVE = "native"
SUCCESS = "op_success"

_MAX_SUBENTRIES = 1000


class Party(NamedTuple):
    """An account as a transaction names it: plainly, or muxed with an id."""

    account: str
    muxed: str | None = None
    muxed_id: int | None = None


def issuer_of(asset: str) -> str:
    return asset.partition(":")[2]


@dataclass(frozen=True)
class Operation(ABC):
    TYPE: ClassVar[OperationType]
    # In the protocol's order, which numbers them 0, -1, -2 and so on.
    CODES: ClassVar[tuple[str, ...]]

    source: Party

    @abstractmethod
    def check(self) -> str:
        """Judge the operation by itself, as is done before it is admitted."""

    @abstractmethod
    def apply(self, draft: Draft, source: Account) -> str:
        """Change the draft, unless the answer is a failure."""

    @property
    def participants(self) -> set[str]:
        return {self.source.account}


@dataclass(frozen=True)
class CreateAccount(Operation):
    TYPE = OperationType.CREATE_ACCOUNT
    CODES = (SUCCESS, "op_malformed", "op_underfunded", "op_low_reserve", "op_already_exists")

    destination: str
    starting_balance: int

    def check(self) -> str:
        malformed = self.starting_balance < 0 or self.destination == self.source.account
        return "op_malformed" if malformed else SUCCESS

    def apply(self, draft: Draft, source: Account) -> str:
        if draft.get(self.destination):
            return "op_already_exists"
        if self.starting_balance < 2 * BASE_RESERVE:
            return "op_low_reserve"
        if source.spendable < self.starting_balance:
            return "op_underfunded"
        draft.edit(source.id).balance -= self.starting_balance
        draft.create(self.destination, self.starting_balance)
        return SUCCESS

    @property
    def participants(self) -> set[str]:
        return {self.source.account, self.destination}


@dataclass(frozen=True)
class Payment(Operation):
    TYPE = OperationType.PAYMENT
    CODES = (
        SUCCESS,
        "op_malformed",
        "op_underfunded",
        "op_src_no_trust",
        "op_src_not_authorized",
        "op_no_destination",
        "op_no_trust",
        "op_not_authorized",
        "op_line_full",
    )

    destination: Party
    asset: str  # NATIVE, "CODE:ISSUER", or empty if the code is invalid
    amount: int

    def check(self) -> str:
        return SUCCESS if self.asset and self.amount > 0 else "op_malformed"

    def apply(self, draft: Draft, source: Account) -> str:
        if failure := self._cannot_receive(draft) or self._cannot_send(source):
            return failure
        self._add(draft, self.destination.account, self.amount)
        self._add(draft, source.id, -self.amount)
        return SUCCESS

    @property
    def participants(self) -> set[str]:
        return {self.source.account, self.destination.account}

    def _cannot_receive(self, draft: Draft) -> str | None:
        # An asset can be burned even after its issuer was merged away.
        if self.destination.account == issuer_of(self.asset):
            return None
        destination = draft.get(self.destination.account)
        if destination is None:
            return "op_no_destination"
        if self.asset == NATIVE:
            return None
        line = destination.trustlines.get(self.asset)
        if line is None:
            return "op_no_trust"
        return "op_line_full" if line.balance + self.amount > line.limit else None

    def _cannot_send(self, source: Account) -> str | None:
        # The network credits before it debits, so a payment to oneself is always covered.
        if source.id in (issuer_of(self.asset), self.destination.account):
            return None
        if self.asset == NATIVE:
            return "op_underfunded" if source.spendable < self.amount else None
        line = source.trustlines.get(self.asset)
        if line is None:
            return "op_src_no_trust"
        return "op_underfunded" if line.balance < self.amount else None

    def _add(self, draft: Draft, account_id: str, amount: int) -> None:
        if self.asset == NATIVE:
            draft.edit(account_id).balance += amount
        elif account_id != issuer_of(self.asset):  # an issuer mints and burns
            lines = draft.edit(account_id).trustlines
            line = lines[self.asset]
            lines[self.asset] = Trustline(line.balance + amount, line.limit, draft.ledger)


@dataclass(frozen=True)
class ChangeTrust(Operation):
    TYPE = OperationType.CHANGE_TRUST
    CODES = (SUCCESS, "op_malformed", "op_no_issuer", "op_invalid_limit", "op_low_reserve")

    asset: str
    limit: int

    def check(self) -> str:
        malformed = self.limit < 0 or issuer_of(self.asset) in ("", self.source.account)
        return "op_malformed" if malformed else SUCCESS

    def apply(self, draft: Draft, source: Account) -> str:
        line = source.trustlines.get(self.asset)
        balance = line.balance if line else 0
        if self.limit < balance or (line is None and self.limit == 0):
            return "op_invalid_limit"
        if self.limit == 0:
            del draft.edit(source.id).trustlines[self.asset]
            return SUCCESS
        if draft.get(issuer_of(self.asset)) is None:
            return "op_no_issuer"
        if line is None and (failure := _no_room_for_subentry(source)):
            return failure
        draft.edit(source.id).trustlines[self.asset] = Trustline(balance, self.limit, draft.ledger)
        return SUCCESS


@dataclass(frozen=True)
class BumpSequence(Operation):
    TYPE = OperationType.BUMP_SEQUENCE
    CODES = (SUCCESS, "op_bad_seq")

    bump_to: int

    def check(self) -> str:
        return "op_bad_seq" if self.bump_to < 0 else SUCCESS

    def apply(self, draft: Draft, source: Account) -> str:
        draft.set_sequence(source.id, max(source.sequence, self.bump_to))
        return SUCCESS


@dataclass(frozen=True)
class ManageData(Operation):
    TYPE = OperationType.MANAGE_DATA
    CODES = (
        SUCCESS,
        "op_not_supported_yet",
        "op_data_name_not_found",
        "op_low_reserve",
        "op_data_invalid_name",
    )

    name: str
    value: str | None  # in base64; None deletes the entry

    def check(self) -> str:
        valid = self.name and self.name.isascii() and self.name.isprintable()
        return SUCCESS if valid else "op_data_invalid_name"

    def apply(self, draft: Draft, source: Account) -> str:
        if self.name not in source.data:
            if self.value is None:
                return "op_data_name_not_found"
            if failure := _no_room_for_subentry(source):
                return failure
        if self.value is None:
            del draft.edit(source.id).data[self.name]
        else:
            draft.edit(source.id).data[self.name] = self.value
        return SUCCESS


@dataclass(frozen=True)
class AccountMerge(Operation):
    TYPE = OperationType.ACCOUNT_MERGE
    # It goes on with op_dest_full, which takes an open offer: all the XLM there is fits in one balance.
    CODES = (
        SUCCESS,
        "op_malformed",
        "op_no_account",
        "op_immutable_set",
        "op_has_sub_entries",
        "op_seq_num_too_far",
    )

    destination: Party

    def check(self) -> str:
        return "op_malformed" if self.destination.account == self.source.account else SUCCESS

    def apply(self, draft: Draft, source: Account) -> str:
        if draft.get(self.destination.account) is None:
            return "op_no_account"
        if source.subentries:
            return "op_has_sub_entries"
        # Created again, the account must not go back to sequence numbers that it has used.
        if source.sequence >= draft.starting_sequence:
            return "op_seq_num_too_far"
        draft.edit(self.destination.account).balance += source.balance
        draft.remove(source.id)
        return SUCCESS

    @property
    def participants(self) -> set[str]:
        return {self.source.account, self.destination.account}


# What Horizon lists under /payments.
Transfer = CreateAccount | Payment | AccountMerge


def _no_room_for_subentry(account: Account) -> str | None:
    if account.subentries >= _MAX_SUBENTRIES:
        return "op_too_many_subentries"
    return "op_low_reserve" if account.spendable < BASE_RESERVE else None
