"""Whether a transaction is valid, checked in the network's order, and what it does once included."""

from corridor.sandbox.network.accounts import Account, Draft
from corridor.sandbox.network.envelopes import Envelope, Signed
from corridor.sandbox.network.operations import SUCCESS
from corridor.sandbox.network.results import Result

BASE_FEE = 100


def fee_at(envelope: Envelope, base_fee: int) -> int:
    """A bid is a ceiling: everyone in a ledger pays the same for each operation."""
    return min(envelope.outer.fee, base_fee * envelope.size)


def find_fault(envelope: Envelope, draft: Draft, valid_until: float, fees_owed: int = 0) -> Result | None:
    """Say why the envelope cannot go into the draft's ledger, if it cannot.

    It must not expire before `valid_until`. Its payer has promised `fees_owed` for other envelopes.
    """
    if envelope.fee_bump and (code := _fee_bump_fault(envelope, draft, fees_owed)):
        return Result(code)
    if code := _bounds_fault(envelope, draft, valid_until) or _source_fault(envelope, draft, fees_owed):
        return Result(code).seen_through(envelope)
    codes = tuple(
        operation.check() if operation.source.account in envelope.inner.signers else "op_bad_auth"
        for operation in envelope.operations
    )
    if set(codes) != {SUCCESS}:
        return Result("tx_failed", codes).seen_through(envelope)
    if envelope.inner.has_extra_signatures:
        return Result("tx_bad_auth_extra").seen_through(envelope)
    return None


def _fee_bump_fault(envelope: Envelope, draft: Draft, fees_owed: int) -> str | None:
    bump = envelope.outer
    bids_below_inner = bump.fee * len(envelope.operations) < envelope.inner.fee * envelope.size
    if bump.fee < BASE_FEE * envelope.size or bids_below_inner:
        return "tx_insufficient_fee"
    payer = draft.get(bump.source.account)
    if payer is None:
        return "tx_no_source_account"
    if payer.id not in bump.signers:
        return "tx_bad_auth"
    if not _can_pay(payer, bump, fees_owed):
        return "tx_insufficient_balance"
    return "tx_bad_auth_extra" if bump.has_extra_signatures else None


def _bounds_fault(envelope: Envelope, draft: Draft, valid_until: float) -> str | None:
    if not envelope.operations:
        return "tx_missing_operation"
    min_time, max_time = envelope.time_bounds or (0, 0)
    min_ledger, max_ledger = envelope.ledger_bounds or (0, 0)
    if min_time > draft.close_time or min_ledger > draft.ledger:
        return "tx_too_early"
    if 0 < max_time < valid_until or 0 < max_ledger <= draft.ledger:
        return "tx_too_late"
    return None


def _source_fault(envelope: Envelope, draft: Draft, fees_owed: int) -> str | None:
    pays_own_fee = envelope.fee_bump is None
    if pays_own_fee and envelope.inner.fee < BASE_FEE * envelope.size:
        return "tx_insufficient_fee"
    source = draft.get(envelope.source)
    if source is None:
        return "tx_no_source_account"
    if envelope.sequence != source.sequence + 1 or envelope.sequence == draft.starting_sequence:
        return "tx_bad_seq"
    if source.id not in envelope.inner.signers:
        return "tx_bad_auth"
    if pays_own_fee and not _can_pay(source, envelope.inner, fees_owed):
        return "tx_insufficient_balance"
    return None


def _can_pay(payer: Account, offer: Signed, fees_owed: int) -> bool:
    return payer.spendable >= offer.fee + fees_owed


def charge_fee(envelope: Envelope, draft: Draft, base_fee: int) -> int:
    payer = draft.edit(envelope.outer.source.account)
    fee = min(fee_at(envelope, base_fee), payer.balance)
    payer.balance -= fee
    return fee


def apply(envelope: Envelope, draft: Draft) -> Result:
    """Use up the sequence number, then carry out all of the operations or none."""
    # An earlier transaction in this ledger may have merged the source away, or bumped its sequence.
    account = draft.get(envelope.source)
    if account is None:
        return Result("tx_no_source_account").seen_through(envelope)
    if envelope.sequence != account.sequence + 1:
        return Result("tx_bad_seq").seen_through(envelope)
    draft.set_sequence(envelope.source, envelope.sequence)

    attempt = Draft(draft.get, draft.ledger, draft.close_time)
    codes, balances = [], []
    for operation in envelope.operations:
        source = attempt.get(operation.source.account)
        balances.append(source.balance if source else 0)
        codes.append(operation.apply(attempt, source) if source else "op_no_source_account")
    code = "tx_success" if set(codes) == {SUCCESS} else "tx_failed"
    if code == "tx_success":
        draft.changed.update(attempt.changed)
    return Result(code, tuple(codes), source_balances=tuple(balances)).seen_through(envelope)
