"""Money, accounts and the double-entry journal."""

from ledger.accounts import Account, Kind
from ledger.entries import Entry
from ledger.errors import (
    HoldClosed,
    InsufficientFunds,
    InvalidAmount,
    InvalidEntry,
    KeyConflict,
    LedgerError,
    Tombstoned,
)
from ledger.journal import Booking, post, post_each, tombstone
from ledger.money import MAX_AMOUNT, UNIT, XLM, Asset, format_amount, parse_amount
from ledger.poster import Poster
from ledger.reports import balance, balances, entries_for, period, statement, trial_balance
from ledger.verification import verify

__all__ = [
    "MAX_AMOUNT",
    "UNIT",
    "XLM",
    "Account",
    "Asset",
    "Booking",
    "Entry",
    "HoldClosed",
    "InsufficientFunds",
    "InvalidAmount",
    "InvalidEntry",
    "KeyConflict",
    "Kind",
    "LedgerError",
    "Poster",
    "Tombstoned",
    "balance",
    "balances",
    "entries_for",
    "format_amount",
    "parse_amount",
    "period",
    "post",
    "post_each",
    "statement",
    "tombstone",
    "trial_balance",
    "verify",
]
