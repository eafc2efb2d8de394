"""The features that `features.py` times, each as its users call it.

A `$name` is one of the home's names, one that the feature's `given` has made, or `$new`, which has not been
used before. A request is its method, its path, and then JSON or a file. A list asks for 50 rows.
"""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import ledger
from benchmarks.features_homes import CLABE, BusyHome, import_file
from corridor import books
from corridor.api.keys import CreateKey
from corridor.app import Corridor
from corridor.batches import service as batches
from corridor.batches.checking import check_file
from corridor.customers import create_customer, list_customers, show_customer
from corridor.database.connection import snapshot
from corridor.doctor import examine
from corridor.operators.audit import audit_page
from corridor.operators.decisions import Action, decide
from corridor.operators.pausing import Pause
from corridor.paging import every_page
from corridor.payouts.cancelling import cancel_payout
from corridor.payouts.creation import PayoutRequest, create_payout
from corridor.payouts.offers import quote_for
from corridor.payouts.supplying import supply_details
from corridor.payouts.views import get_payout, list_payouts
from corridor.plain import Json
from corridor.reconciling.job import reconcile
from corridor.reconciling.resolving import ResolveBreak
from corridor.reconciling.views import list_breaks
from corridor.review.evidence import show_review
from corridor.review.queue import page_of_reviews
from corridor.review.resolving import Resolve
from corridor.screening.actions import Allow, Deny, Freeze, list_denied
from corridor.screening.approvals import Approve, list_waiting
from corridor.transfers.creation import TransferRequest, create_transfer
from corridor.transfers.views import get_transfer, list_transfers
from corridor.treasury.actions import TopUp
from corridor.treasury.views import show_treasury
from corridor.webhooks.actions import CreateEndpoint, Redeliver, RedeliverFailed
from corridor.webhooks.feed import Wanted, latest_events
from corridor.webhooks.views import list_deliveries

Call = Callable[[Corridor, Any], Awaitable[object]]  # It gets the names as attributes.

_WHY = '"reason": "x"'
_LONG_AGO = "2000-01-01T00:00:00Z"


@dataclass(frozen=True)
class Feature:
    name: str
    python: Call | None = None
    cli: str | None = None
    api: str | None = None
    console: str | None = None
    given: Callable[[BusyHome], Awaitable[Json]] | None = None
    grows: bool = False  # Its job does, with the home. Any other should take as long in both.
    exits: int = 0


def decided(action: Callable[[Any], Action]) -> Call:
    async def call(app: Corridor, it: Any) -> None:
        if refused := (await decide(app, None, action(it), "x")).get("refused"):
            raise RuntimeError(f"the run was wrong: {refused}")

    return call


def listed(name: str, read: Callable[..., Awaitable[object]], api: str, console: str | None) -> Feature:
    return Feature(
        name,
        lambda app, _: read(app, limit=50),
        f"{name} --limit 50 --json",
        api and f"GET /v1/{api}?limit=50",
        console and f"GET {console}",
    )


def in_the_books(read: Callable[[Any, Corridor, Any], Awaitable[object]]) -> Call:
    async def call(app: Corridor, it: Any) -> None:
        async with snapshot(app.database) as connection:
            await read(connection, app, it)

    return call


async def drain(parts: Any) -> None:
    async for _ in parts:
        pass


async def export(form: str, connection: Any, *_: object) -> None:
    with open(os.devnull, "w") as nowhere:  # noqa: ASYNC230
        await books.export(connection, nowhere, form, None, None)


# Those that leave work for a worker come last, or making the others' reviews ready would have to do it.
IN_A_BUSY_HOME = [
    listed("customer list", list_customers, "customers", "/customers"),
    listed("transfer list", list_transfers, "transfers", "/transfers"),
    listed("batch list", batches.list_batches, "batches", "/batches"),
    listed("review list", page_of_reviews, "reviews", "/reviews"),
    listed("approval list", list_waiting, "approvals", "/approvals"),
    listed("break list", list_breaks, "reconciliation/breaks", "/breaks"),
    listed("deny list", list_denied, "deny-list", None),
    listed("audit", audit_page, "", "/audit"),
    listed("event list", partial(latest_events, wanted=Wanted()), "events", None),
    Feature(
        "webhook deliveries",
        lambda app, it: list_deliveries(app, it.endpoint, limit=50),
        "webhook deliveries $endpoint --limit 50 --json",
        "GET /v1/webhooks/$endpoint/deliveries?limit=50",
    ),
    Feature(
        "customer show",
        lambda app, _: show_customer(app, "bench"),
        "customer show bench",
        "GET /v1/customers/bench",
        "GET /customer?name=bench",
    ),
    Feature(
        "payout show",
        lambda app, it: get_payout(app, it.payout),
        "payout show $payout",
        "GET /v1/payouts/$payout",
        "GET /payouts/$payout",
    ),
    Feature(
        "transfer show",
        lambda app, it: get_transfer(app, it.transfer),
        "transfer show $transfer",
        "GET /v1/transfers/$transfer",
        "GET /transfers/$transfer",
    ),
    Feature(
        "review show",
        lambda app, it: show_review(app, it.id),
        "review show $id",
        "GET /v1/reviews/$id",
        "GET /reviews/$id",
        BusyHome.in_review,
    ),
    Feature("treasury show", lambda app, _: show_treasury(app, limit=50), "treasury show --limit 50"),
    Feature("overview", console="GET /"),
    Feature("metrics", api="GET /metrics"),
    Feature("doctor", lambda app, _: examine(app.settings), "doctor"),
    Feature("reconcile", lambda app, _: reconcile(app), "reconcile", grows=True, exits=1),
    Feature(
        "reconcile --full", lambda app, _: reconcile(app, full=True), "reconcile --full", grows=True, exits=1
    ),
    Feature(
        "export the audit log",
        lambda app, _: drain(every_page(partial(audit_page, app))),
        "audit --limit 1000000",
        console="GET /exports/audit",
        grows=True,
    ),
    Feature(
        "export the breaks",
        lambda app, _: drain(every_page(partial(list_breaks, app, "open"))),
        "break list --status open --limit 1000000",
        console="GET /exports/breaks",
        grows=True,
    ),
    Feature(
        "quote",
        lambda app, _: quote_for(app, route="mxn", amount="10"),
        "quote --route mxn --amount 10",
        'POST /v1/quotes {"route": "mxn", "amount": "10"}',
    ),
    Feature(
        "review resolve --all",
        decided(lambda it: Resolve(resolution="write_off", ids=it.ids.split())),
        "review resolve --all --as write-off --reason x",
        given=BusyHome.all_in_review,
        grows=True,
    ),
    Feature(
        "review resolve",
        decided(lambda it: Resolve(resolution="write_off", ids=[it.id])),
        "review resolve $id --as write-off --reason x",
        f'POST /v1/reviews/$id/resolve {{"resolution": "write_off", {_WHY}}}',
        "POST /reviews/resolve?as=write_off&id=$id",
        BusyHome.in_review,
    ),
    Feature(
        "break resolve",
        decided(lambda it: ResolveBreak(id=it.id, customer="bench")),
        "break resolve $id --customer bench --reason x",
        f'POST /v1/reconciliation/breaks/$id/resolve {{"customer": "bench", {_WHY}}}',
        "POST /breaks/$id/resolve?how=assign&customer=bench",
        BusyHome.open_break,
    ),
    Feature(
        "customer create",
        lambda app, it: create_customer(app, it.new),
        "customer create $new",
        'POST /v1/customers {"name": "$new"}',
    ),
    Feature(
        "customer freeze",
        decided(lambda it: Freeze(customer=it.idle)),
        "customer freeze $idle --reason x",
        f"POST /v1/customers/$idle/freeze {{{_WHY}}}",
        "POST /customer/freeze?name=$idle",
    ),
    Feature("key create", decided(lambda it: CreateKey(name=it.new)), "key create $new"),
    Feature(
        "pause",
        decided(lambda _: Pause(route="eur")),
        "pause --route eur --reason x",
        f'POST /v1/pause {{"route": "eur", {_WHY}}}',
        "POST /routes/pause?route=eur",
        BusyHome.unpaused,
    ),
    Feature(
        "deny add",
        decided(lambda it: Deny(name=it.new)),
        "deny add --name $new --reason x",
        f'POST /v1/deny-list {{"name": "$new", {_WHY}}}',
    ),
    Feature(
        "deny remove",
        decided(lambda it: Allow(id=it.id)),
        "deny remove $id --reason x",
        f"POST /v1/deny-list/$id/remove {{{_WHY}}}",
        given=BusyHome.denied,
    ),
    Feature(
        "webhook create",
        decided(lambda it: CreateEndpoint(url=f"{it.receiver}/{it.new}")),
        "webhook create $receiver/$new",
        'POST /v1/webhooks {"url": "$receiver/$new"}',
        given=BusyHome.one_endpoint,
    ),
    Feature(
        "webhook redeliver",
        decided(lambda it: Redeliver(delivery=it.id)),
        "webhook redeliver $id",
        "POST /v1/webhook-deliveries/$id/redeliver",
        given=BusyHome.delivery,
    ),
    Feature(
        "webhook redeliver-failed",
        decided(lambda it: RedeliverFailed(id=it.endpoint, since=_LONG_AGO)),
        f"webhook redeliver-failed $endpoint --from {_LONG_AGO}",
        f'POST /v1/webhooks/$endpoint/redeliver {{"since": "{_LONG_AGO}"}}',
        given=BusyHome.failed_deliveries,
        grows=True,
    ),
    Feature(
        "treasury top-up",
        decided(lambda it: TopUp(amount="1", key=it.new)),
        "treasury top-up 1 --key $new --reason x",
    ),
    Feature(
        "payout create",
        lambda app, it: create_payout(
            app,
            PayoutRequest(customer="bench", route="mxn", amount="9", key=it.new, name="A B", account=CLABE),
        ),
        f"payout create --customer bench --route mxn --amount 9 --key $new --name 'A B' --account {CLABE}",
        'POST /v1/payouts {"customer": "bench", "route": "mxn", "amount": "9", '
        f'"recipient": {{"name": "A B", "account": "{CLABE}"}}}}',
    ),
    Feature(
        "payout supply",
        lambda app, it: supply_details(app, it.id, recipient={"city": "Leon"}),
        "payout supply $id --recipient-field city=Leon",
        'POST /v1/payouts/$id/details {"recipient": {"city": "Leon"}}',
        'POST /payouts/$id {"recipient.city": "Leon"}',
        BusyHome.lacking_details,
    ),
    Feature(
        "payout cancel",
        lambda app, it: cancel_payout(app, it.id),
        "payout cancel $id",
        "POST /v1/payouts/$id/cancel",
        "POST /payouts/$id/cancel",
        BusyHome.driven,
    ),
    Feature(
        "transfer create",
        lambda app, it: create_transfer(app, TransferRequest("bench", "watched", "1", it.new)),
        "transfer create --from bench --to watched --amount 1 --key $new",
        'POST /v1/transfers {"from": "bench", "to": "watched", "amount": "1"}',
        "POST /transfers/make?source=bench&destination=watched&amount=1&key=$new",
    ),
    Feature(
        "approval approve",
        decided(lambda it: Approve(ids=[it.id])),
        "approval approve $id --reason x",
        console="POST /approvals/$id/approve",
        given=BusyHome.unapproved,
    ),
    Feature(
        "approval approve, many",
        decided(lambda it: Approve(ids=it.ids.split())),
        "approval approve $ids --reason x",
        given=BusyHome.all_unapproved,
        grows=True,
    ),
    Feature(
        "payout import --dry-run",
        lambda app, it: check_file(app, it.file.read_bytes()),
        "payout import $file --dry-run",
        given=BusyHome.file,
        grows=True,
    ),
    Feature(
        "batch upload",
        lambda app, it: batches.upload_batch(app, "payouts.csv", it.file.read_bytes(), None),
        api="POST /v1/batches $file",
        console="POST /batches $file",
        given=BusyHome.file,
        grows=True,
    ),
    Feature(
        "payout import",
        lambda app, it: import_file(app, it.file),
        "payout import $file --yes",
        given=BusyHome.file,
        grows=True,
    ),
    Feature(
        "batch results",
        lambda app, it: drain(batches.results_csv(app, it.batch)),
        "batch results $batch",
        "GET /v1/batches/$batch/results",
        "GET /batches/$batch/results",
        BusyHome.imported,
        grows=True,
    ),
]

IN_AN_OLD_HOME = [
    Feature(
        "ledger verify",
        in_the_books(lambda connection, *_: ledger.verify(connection)),
        "ledger verify",
        grows=True,
    ),
    Feature(
        "ledger trial-balance",
        in_the_books(lambda connection, *_: books.trial_balance(connection, None)),
        "ledger trial-balance",
    ),
    Feature(
        "ledger statement",
        in_the_books(
            lambda connection, app, it: books.statement(
                connection, app.settings, it.customer, None, after=None, until=None
            )
        ),
        "ledger statement $customer",
        console="GET /exports/statement?name=$customer",
        grows=True,
    ),
    *(
        Feature(
            f"ledger export, {form}",
            in_the_books(partial(export, form)),
            f"ledger export --format {form}",
            console=f"GET /exports/journal?format={form}",
            grows=True,
        )
        for form in ("csv", "beancount")
    ),
    Feature(
        "export the payouts",
        lambda app, _: drain(every_page(partial(list_payouts, app))),
        "payout list --limit 1000000",
        console="GET /exports/payouts",
        grows=True,
    ),
    Feature("metrics, with a history", api="GET /metrics"),
]
