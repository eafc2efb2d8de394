"""An account's effects on its balances. Those on trustlines, signers and data are not modelled."""

from aiohttp import web
from stellar_sdk import xdr

from corridor.sandbox.formats import format_amount
from corridor.sandbox.horizon.feeds import PAGING, base_url, hal_reply, parse_number
from corridor.sandbox.horizon.problems import allow_parameters, invalid
from corridor.sandbox.horizon.resources import links
from corridor.sandbox.network.history import LAST_ID, History, Page
from corridor.sandbox.network.ledgers import TRANSACTION_STEP
from corridor.sandbox.serving import Json

_TYPES = {"account_created": 0, "account_credited": 2, "account_debited": 3}


def serve_effects(request: web.Request, history: History, account: str) -> web.Response:
    allow_parameters(request, PAGING)
    if request.query.get("order", "asc") != "asc":
        raise invalid("order", "the sandbox lists effects only in ascending order")
    limit = parse_number("limit", request.query.get("limit") or "10", 1, 200)
    # An operation's id, then the effect's place in it. The id alone skips the whole operation.
    cursor = [
        parse_number("cursor", it, 0, LAST_ID) for it in (request.query.get("cursor") or "0").split("-", 1)
    ]
    after = (*cursor, LAST_ID)[:2]
    page = Page(after=after[0] - 1, limit=limit + 1, account=account, join_transactions=True)
    records = [
        {
            "_links": links(base_url(request), operation=f"/operations/{payment['id']}"),
            "id": f"{int(payment['id']):019}-{order:010}",
            "paging_token": f"{payment['id']}-{order}",
            "account": account,
            "type": kind,
            "type_i": _TYPES[kind],
            "created_at": payment["created_at"],
            **fields,
        }
        for payment in history.payments(page)
        for order, (whose, kind, fields) in enumerate(_effects(payment), start=1)
        if whose == account and (int(payment["id"]), order) > after
    ]
    return hal_reply(
        {"_links": links(base_url(request), self=request.path_qs), "_embedded": {"records": records[:limit]}}
    )


def _effects(payment: Json) -> list[tuple[str, str, Json]]:
    if payment["type"] == "create_account":
        paid = {"asset_type": "native", "amount": payment["starting_balance"]}
        created = {"starting_balance": payment["starting_balance"]}
        return [
            (payment["account"], "account_created", created),
            (payment["funder"], "account_debited", paid),
        ]
    if payment["type"] == "account_merge":
        paid = {"asset_type": "native", "amount": format_amount(_merged(payment))}
        return [(payment["account"], "account_debited", paid), (payment["into"], "account_credited", paid)]
    paid = {name: value for name, value in payment.items() if name.startswith(("asset_", "amount"))}
    return [(payment["to"], "account_credited", paid), (payment["from"], "account_debited", paid)]


def _merged(payment: Json) -> int:
    outer = xdr.TransactionResult.from_xdr(payment["transaction"]["result_xdr"]).result
    results = (outer.inner_result_pair.result.result if outer.inner_result_pair else outer).results or []
    outcome = results[int(payment["id"]) % TRANSACTION_STEP - 1].tr
    balance = outcome and outcome.account_merge_result and outcome.account_merge_result.source_account_balance
    return balance.int64 if balance else 0
