"""The ledger's refusals. Each leaves the books as they were."""


class LedgerError(Exception):
    """Base of every refusal; the message names the cause."""


class InvalidAmount(LedgerError):
    """Text that is not an amount that Stellar can carry."""


class InvalidEntry(LedgerError):
    """An entry that could never be booked, whatever the balances."""


class InsufficientFunds(LedgerError):
    """The entry would overdraw a customer."""


class KeyConflict(LedgerError):
    """The idempotency key was already used for other content."""


class Tombstoned(LedgerError):
    """The idempotency key was cancelled for good before this entry arrived."""


class HoldClosed(LedgerError):
    """The hold was already settled or released."""
