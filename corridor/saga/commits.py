"""Group commit: every waiting commit goes into one transaction of a few set-based statements."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy.exc import DBAPIError, IntegrityError, OperationalError
from sqlalchemy.exc import TimeoutError as NoFreeConnection
from sqlalchemy.ext.asyncio import AsyncEngine

import ledger
from corridor.saga.errors import SagaExists, StaleLeaseError
from ledger.batching import Batcher, Write, gathered, query, shared, write_all
from ledger.journal import laid_out

# A lock is written to the log, so its commit waits until the standby has it, and so all that came before.
_CONFIRM = """
    select null from sagas where id = any(array(select jsonb_array_elements_text(%s)::uuid))
    and current_setting('synchronous_standby_names') <> '' for key share
"""


class Commit(NamedTuple):
    saga_id: str
    token: str
    number: int  # Counts up under one token, so that a commit whose reply was lost can be recognised.
    follows: int  # The last one known to be written. A database that lacks it has gone back in time.
    creates: bool
    saga: tuple[object, ...]  # The rows for `saga_write`.
    step: tuple[object, ...] | None
    entries: Sequence[ledger.Entry]
    writes: Sequence[Write]


class Committer:
    def __init__(self, database: AsyncEngine, *, patience_seconds: float) -> None:
        self._database = database
        self._autocommit = database.execution_options(isolation_level="AUTOCOMMIT")
        self._patience_seconds = patience_seconds
        # Two lanes, so that Python prepares one batch while PostgreSQL works on another.
        self._batcher = Batcher(self._flush, lanes=2)
        self.submit = self._batcher.submit
        self._confirmations = shared(self._confirm)
        self.confirm = self._confirmations.submit

    async def close(self) -> None:
        await self._batcher.close()
        await self._confirmations.close()

    async def _confirm(self, saga_ids: list[str]) -> None:
        async with self._autocommit.begin() as connection:
            await query(connection, _CONFIRM, saga_ids)

    async def _flush(self, commits: list[Commit]) -> list[Exception | None]:
        # A saga's second commit, such as a duplicate request, must see what became of its first.
        rounds: list[list[int]] = []
        seen: Counter[str] = Counter()
        for position, commit in enumerate(commits):
            if seen[commit.saga_id] == len(rounds):
                rounds.append([])
            rounds[seen[commit.saga_id]].append(position)
            seen[commit.saga_id] += 1
        results: list[Exception | None] = [None] * len(commits)
        for positions in rounds:
            answers = await self._persist([commits[each] for each in positions])
            for position, answer in zip(positions, answers, strict=True):
                results[position] = answer
        return results

    async def _persist(self, commits: list[Commit]) -> list[Exception | None]:
        give_up_at = time.monotonic() + self._patience_seconds
        pause, raced, unanswered = 0.01, False, None
        while True:
            try:
                results = await self._transact(commits)
                break
            except Exception as error:
                if is_passing(error):
                    unanswered = error
                    # Whether or not it went through, the fence will tell on the next try.
                    if time.monotonic() > give_up_at:
                        return [error] * len(commits)
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, 1)
                elif len(commits) > 1:
                    # One commit is bad. Halve the batch until it fails alone.
                    half = len(commits) // 2
                    results = await self._persist(commits[:half]) + await self._persist(commits[half:])
                    break
                elif isinstance(error, IntegrityError) and not raced:
                    raced = True  # It may have lost a race for a key; the next try sees the winner.
                else:
                    results = [error]
                    break
        # The statement that got no answer may still be on its way, and pass where this one was refused.
        # Only the fence's verdicts are final.
        final = SagaExists | StaleLeaseError | None
        return [unanswered if unanswered and not isinstance(each, final) else each for each in results]

    async def _transact(self, commits: list[Commit]) -> list[Exception | None]:
        return [None] * len(commits) if await self._all_at_once(commits) else await self._one_by_one(commits)

    async def _all_at_once(self, commits: list[Commit]) -> bool:
        """The usual case, in one round trip, so that no lock is ever held while Python runs."""
        async with self._autocommit.begin() as connection:
            written: bool = await query(
                connection,
                "select saga_commit_all(%s, %s, %s, %s, %s, %s, %s)",
                [(each.saga_id, each.token, each.follows) for each in commits if not each.creates],
                *laid_out([entry for each in commits for entry in each.entries]),
                *_rows(commits),
                gathered(write for each in commits for write in each.writes),
            )
        return written

    async def _one_by_one(self, commits: list[Commit]) -> list[Exception | None]:
        results: list[Exception | None] = [None] * len(commits)
        async with self._database.begin() as connection:
            holders = await query(connection, "select saga_lock(%s)", [each.saga_id for each in commits])
            admitted = []
            for position, commit in enumerate(commits):
                verdict = _fence(commit, holders.get(commit.saga_id))
                if verdict is True:
                    admitted.append(position)
                elif verdict is not False:
                    results[position] = verdict

            bookings = await ledger.post_each(connection, [commits[each].entries for each in admitted])
            accepted = []
            for position, booking in zip(admitted, bookings, strict=True):
                if isinstance(booking, ledger.LedgerError):
                    results[position] = booking
                else:
                    accepted.append(commits[position])

            if accepted:
                await query(connection, "select saga_write(%s, %s, %s)", *_rows(accepted))
                await write_all(connection, (write for each in accepted for write in each.writes))
            elif not any(each is None or isinstance(each, SagaExists) for each in results):
                await connection.rollback()  # A refused entry may have opened empty accounts.
            # What was found written may be on the primary alone, if its own wait for the standby was cut
            # short. Committing our locks waits until the standby has them, and so all that came before.
        return results


def _rows(commits: list[Commit]) -> tuple[list[tuple[object, ...]], ...]:
    return (
        [each.saga for each in commits if each.creates],
        [each.saga for each in commits if not each.creates],
        [each.step for each in commits if each.step],
    )


def _fence(commit: Commit, holder: list[str | int] | None) -> bool | Exception:
    """True to write the commit, False if it is already written, or else why it is refused."""
    if holder is None:
        return True if commit.creates else StaleLeaseError(f"saga {commit.saga_id} no longer exists")
    token, number = holder
    if token == commit.token and number == commit.number:
        return False
    if commit.creates:
        return SagaExists(commit.saga_id)
    if token != commit.token or int(number) > commit.number:
        return StaleLeaseError(f"saga {commit.saga_id} was taken over")
    if int(number) < commit.follows:
        return StaleLeaseError(f"the database has lost a commit of saga {commit.saga_id}")
    return True


def is_passing(error: BaseException) -> bool:
    """A lost connection, a restart or a deadlock, as opposed to something wrong with the statement."""
    if not isinstance(error, DBAPIError):
        return isinstance(error, NoFreeConnection)
    too_large = str(getattr(error.orig, "sqlstate", "")).startswith("54")
    return error.connection_invalidated or (isinstance(error, OperationalError) and not too_large)
