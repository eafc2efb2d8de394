"""What a step is given: its saga's facts, and the way to commit its own."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ledger import Entry
from ledger.batching import Write

if TYPE_CHECKING:
    from corridor.saga.lease import Lease

Services = TypeVar("Services")

_EMIT = """
    insert into events (saga_id, type, data)
    select * from jsonb_to_recordset(%s) as e (saga_id uuid, type text, data jsonb)
"""


class StepContext(Generic[Services]):
    """Entries, writes and events are gathered here, and commit together or not at all:
    at the next `checkpoint`, or when the step returns. If it raises, they are dropped.
    """

    def __init__(self, lease: "Lease", name: str, services: Services) -> None:
        self._lease = lease
        self.services = services
        self.saga_id = lease.id
        self.name = name
        self.input = lease.input
        self.key = f"{lease.id}:{name}"
        self.entries: list[Entry] = []
        self.writes: list[Write] = []

    @property
    def state(self) -> dict[str, Any]:
        """All that this step's checkpoints have recorded."""
        return self.state_of(self.name)

    def state_of(self, step: str) -> dict[str, Any]:
        record = self._lease.steps.get(step)
        return record.state if record else {}

    @property
    def result(self) -> Any:
        """In an undo: what the step returned."""
        return self.result_of(self.name)

    def result_of(self, step: str) -> Any:
        return self._lease.steps[step].result

    @property
    def failure(self) -> dict[str, str] | None:
        """In an undo: the `type`, `message` and `step` of the error that is being compensated."""
        return self._lease.error

    @property
    def undoing(self) -> bool:
        return self._lease.undoing

    @property
    def now(self) -> float:
        """Seconds since 1970 on the database's clock, which every worker shares."""
        return self._lease.now()

    def book(self, *entries: Entry) -> None:
        self.entries += entries

    def write(self, *writes: Write) -> None:
        self.writes += writes

    def emit(self, event: str, data: dict[str, Any], *, about: str | None = None) -> None:
        """Add an event to the outbox, under this saga's id or that of the one that it is `about`."""
        self.write(Write(_EMIT, {"saga_id": about or self.saga_id, "type": event, "data": data}))

    async def checkpoint(self, **state: Any) -> None:
        """Commit what is gathered, and add to `state`. Raises `StaleLeaseError` or the ledger's refusal."""
        entries, writes, self.entries, self.writes = self.entries, self.writes, [], []
        await self._lease.commit(self.name, state=state, entries=entries, writes=writes)
