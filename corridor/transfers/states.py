"""How far a transfer has got, and the one table of the moves that it can make."""

from enum import StrEnum

from ledger.batching import Write

_MOVE = """
    update transfers t set state = m.state
    from jsonb_to_recordset(%s) m (id uuid, state text) where t.id = m.id
"""


class State(StrEnum):
    STARTED = "STARTED"
    FRAUD_OK = "FRAUD_OK"
    DEBIT_PENDING = "DEBIT_PENDING"
    DEBITED = "DEBITED"
    CREDITED = "CREDITED"
    COMPLETED = "COMPLETED"
    ABORTED = "ABORTED"
    COMPENSATING = "COMPENSATING"
    COMPENSATED = "COMPENSATED"


# The migration loads this into `transfer_transitions`, so that the database rejects the rest.
TRANSITIONS: dict[State, frozenset[State]] = {
    State.STARTED: frozenset({State.FRAUD_OK, State.ABORTED}),
    State.FRAUD_OK: frozenset({State.DEBIT_PENDING}),
    State.DEBIT_PENDING: frozenset({State.DEBITED, State.ABORTED}),
    State.DEBITED: frozenset({State.CREDITED, State.COMPENSATING}),
    State.CREDITED: frozenset({State.COMPLETED}),
    State.COMPENSATING: frozenset({State.COMPENSATED}),
}


def move_to(transfer_id: str, state: State) -> Write:
    return Write(_MOVE, {"id": transfer_id, "state": state})
