"""The transfer saga. It lives on the source's shard, and no transaction of it spans two databases."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from sqlalchemy.exc import IntegrityError

from corridor.errors import CorridorError, NotFound, TryLater
from corridor.operators.people import Vouched
from corridor.pauses import wait_if_paused
from corridor.payouts.waiting import pause_after
from corridor.saga import Saga, Step, StepContext, StepFailed, Wait
from corridor.screening.rules import Spending, apply_rules, counted, facts_of, lost_race, uncounted
from corridor.screening.waiting import approval_asked, require_requester, wait_for_approval
from corridor.transfers import entries
from corridor.transfers.crediting import is_booked, takes_credits, tombstone
from corridor.transfers.entries import CREDIT, DEBIT
from corridor.transfers.states import State, move_to
from ledger import Asset, Entry, InsufficientFunds, LedgerError, format_amount

if TYPE_CHECKING:
    from corridor.app import Corridor

TransferStep: TypeAlias = StepContext["Corridor"]
Answer = TypeVar("Answer")

CHECK = "fraud.check"
_CALL_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 10


async def check(step: TransferStep) -> dict[str, int]:
    """The screening that payouts get. The result names the destination's shard."""
    with _steered(step):
        home = await step.services.shards.home_of(step.input["destination"])
        await _unless_credited(step, home, _screen)
    step.write(move_to(step.saga_id, State.FRAUD_OK))
    return {"shard": home}


async def debit(step: TransferStep) -> None:
    if "pending" not in step.state:
        step.write(move_to(step.saga_id, State.DEBIT_PENDING))
        await step.checkpoint(pending=True)
    if "day" not in step.state:
        with _steered(step):
            await _unless_credited(step, _home(step), _debit_screened)
    if "day" not in step.state:
        try:
            await _debit(step, screened=False)
        except InsufficientFunds as error:
            raise Wait(
                f"a person to fund it, as it was credited before a restore ({error})", seconds=5
            ) from error


async def return_debit(step: TransferStep) -> None:
    terms = step.input
    step.book(entries.debit_returned(step.saga_id, terms, _home(step)))
    step.write(uncounted(terms["customer"], terms["asset"], step.state["day"], terms["amount"]))
    step.write(move_to(step.saga_id, State.COMPENSATED))
    _tell(step, "compensated", reason=(step.failure or {}).get("message"))


async def credit(step: TransferStep) -> None:
    async def post(shard: "Corridor") -> None:
        if not await takes_credits(shard, step.input["destination"]):
            raise StepFailed(f"{step.input['destination']} is frozen, and takes no transfer")
        await shard.poster.post([_credit(step)])

    if "found" not in step.state:
        with _steered(step, give_up_after=step.state_of(DEBIT)["at"]):
            await _call(step, _home(step), post)
    step.write(move_to(step.saga_id, State.CREDITED))


async def tombstone_credit(step: TransferStep) -> bool:
    """However long the other shard is away: until it has answered, the money may be there."""
    with _steered(step):
        if found := await _call(step, _home(step), lambda shard: tombstone(shard, _credit(step))):
            await step.checkpoint(found=True)
    return found


async def emit(step: TransferStep) -> None:
    step.write(move_to(step.saga_id, State.COMPLETED))
    _tell(step, "completed", reason=None)


TRANSFER = Saga(
    "transfer",
    [
        Step(CHECK, check),
        # Available -> clearing, on this shard.
        Step(DEBIT, debit, undo=return_debit),
        # Clearing -> available, on the destination's. Nothing is undone until its key is tombstoned there.
        Step(CREDIT, credit, outside=True, settle=tombstone_credit),
        Step("settlement.emit", emit, retry_only=True),
    ],
)


def spending_of(transfer_id: str, terms: dict[str, Any]) -> Spending:
    return Spending(
        id=transfer_id,
        kind="transfer",
        customer=terms["customer"],
        asset=Asset(terms["asset"]),
        amount=terms["amount"],
        marks=terms["marks"],
    )


async def _screen(step: TransferStep) -> None:
    app, spending, terms = step.services, spending_of(step.saga_id, step.input), step.input
    if "needs_approval" not in step.state:
        cause = apply_rules(spending, await facts_of(app, spending))
        if app.settings.screening.url:
            about = {
                "type": "transfer",
                "asset": spending.asset.code,
                "amount": format_amount(spending.amount),
            }
            with _steered(step, give_up_after=terms["asked_at"]):
                cause = await app.hook.ask(about | _about(step), step.now) or cause
        if cause is None:
            return
        requester = Vouched(terms["requester"], terms["via"]) if terms["via"] else None
        await require_requester(app, requester, cause)
        step.write(approval_asked(spending, cause, requester))
        _tell(step, "needs_approval", reason=cause)
        await step.checkpoint(needs_approval=cause)
    await wait_for_approval(step)


async def _debit_screened(step: TransferStep) -> None:
    await wait_if_paused(step.services)
    await _debit(step, screened=True)


async def _debit(step: TransferStep, *, screened: bool) -> None:
    spending = spending_of(step.saga_id, step.input)
    facts = await facts_of(step.services, spending)
    if screened:
        apply_rules(spending, facts)  # It may have waited for days.
    step.book(entries.debit(step.saga_id, step.input, _home(step)))
    step.write(counted(spending, facts, screened=screened), move_to(step.saga_id, State.DEBITED))
    try:
        await step.checkpoint(day=facts.today, at=step.now)
    except IntegrityError as error:
        lost_race(error, spending, facts)
        raise


async def _unless_credited(
    step: TransferStep, home: int, screen: Callable[[TransferStep], Awaitable[None]]
) -> None:
    """A restored shard may have forgotten a transfer that the other has credited. It must be debited."""
    try:
        await screen(step)
    except (CorridorError, LedgerError, StepFailed, Wait):
        if not await _call(step, home, lambda shard: is_booked(shard, _credit(step))):
            raise


async def _call(step: TransferStep, home: int, call: Callable[["Corridor"], Awaitable[Answer]]) -> Answer:
    shards = step.services.shards
    try:
        destination = shards.numbered(home)
    except NotFound:
        raise TryLater(f"this worker's settings lack shard {home}") from None
    return await shards.ask(destination, call, seconds=_CALL_SECONDS)


@contextmanager
def _steered(step: TransferStep, *, give_up_after: float | None = None) -> Iterator[None]:
    """Waits for whatever gives no answer: for ever, or for `transfer_seconds` from the time that is given."""
    try:
        yield
    except TryLater as error:
        if give_up_after and step.now - give_up_after > step.services.settings.transfer_seconds:
            raise StepFailed(f"{error}, and its time ran out") from error
        seconds = min(pause_after(0, step.now - step.input["asked_at"]), _LONGEST_PAUSE_SECONDS)
        raise Wait(f"an answer ({error})", seconds=seconds) from error
    except CorridorError as error:
        raise StepFailed(str(error)) from error


def _home(step: TransferStep) -> int:
    return int(step.result_of(CHECK)["shard"])


def _credit(step: TransferStep) -> Entry:
    return entries.credit(step.saga_id, step.input, step.services.shard)


def _about(step: TransferStep) -> dict[str, Any]:
    return {"id": step.saga_id} | {
        name: step.input[name] for name in ("customer", "key", "reference", "destination")
    }


def _tell(step: TransferStep, what: str, **data: object) -> None:
    step.emit(f"transfer.{what}", _about(step) | data)
