"""The page between a button and its action: what will be booked, a reason, and one confirmation."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response

from corridor.console.visits import Pages, Visit, go_to, refusal
from corridor.errors import Conflict
from corridor.operators.decisions import Action, decide, preview, role_for


@dataclass(frozen=True, kw_only=True)
class Question:
    action: Action
    title: str
    explanation: str
    button: str
    back: str  # Where the person came from, and goes on to.
    then: Callable[[dict[str, Any]], str] | None = None  # Where to go on to instead, by the result.
    grave: bool = False
    facts: dict[str, object] = field(default_factory=dict)
    follows: list[dict[str, Any]] = field(default_factory=list)  # Previews, for an action that has none.
    about: dict[str, dict[str, Any]] = field(default_factory=dict)  # The payouts that previews are of.


Asker = Callable[[Visit], Awaitable[Question]]


def confirmed(pages: Pages, path: str) -> Callable[[Asker], Asker]:
    """The address says what is to be done. A GET of it shows that, and a POST does it."""

    def add(ask: Asker) -> Asker:
        @pages.get(path)
        async def show(visit: Visit) -> Response:
            return await _show(visit, await ask(visit))

        @pages.post(path)
        async def confirm(visit: Visit) -> Response:
            question, reason, shown = await ask(visit), visit.typed("reason"), visit.all_typed("shown")
            try:
                result = await decide(
                    visit.app, visit.who, question.action, reason, key=visit.once, shown=shown
                )
                require_all_done(result)
            except Exception as error:
                return await _show(visit, question, **refusal(error))
            return onward(result, question.then(result) if question.then else question.back)

        return ask

    return add


def require_all_done(result: dict[str, Any]) -> None:
    refused, done = result.get("refused"), len(result.get("resolved", ()))
    if refused and len(refused) + done == 1:
        raise Conflict(*refused.values())
    if refused:
        causes = "; ".join(dict.fromkeys(refused.values()))
        raise Conflict(f"{done} done, and {len(refused)} refused: {causes}")


def onward(result: dict[str, Any], back: str) -> Response:
    if result["proposal"]:
        return go_to(f"/proposals/{result['proposal']}", done="proposed")
    return go_to(back, done="decided")


async def _show(visit: Visit, question: Question, **refused: Any) -> Response:
    visit.require(await role_for(visit.app.shards.any_from(visit.app), question.action))
    seen = None
    try:
        seen = await preview(visit.app, question.action)
        seen["previews"] += question.follows
    except Exception as error:
        refused = refused or refusal(error)
    return await visit.show("confirm.html", question=question, seen=seen, **refused)
