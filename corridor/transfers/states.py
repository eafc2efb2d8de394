"""How far a transfer has got. schema.sql lists the moves that it can make, and rejects the rest."""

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


def move_to(transfer_id: str, state: State) -> Write:
    return Write(_MOVE, {"id": transfer_id, "state": state})
