"""The endpoints that read the network."""

import re

from aiohttp import web
from stellar_sdk import StrKey

from corridor.sandbox.horizon import resources
from corridor.sandbox.horizon.effects import serve_effects
from corridor.sandbox.horizon.feeds import PAGING, base_url, hal_reply, parse_number, serve_feed, wants_stream
from corridor.sandbox.horizon.problems import Problem, allow_parameters, invalid, not_found
from corridor.sandbox.network.core import Network
from corridor.sandbox.network.history import Page
from corridor.sandbox.network.ledgers import TRANSACTION_STEP
from corridor.sandbox.serving import Json


class Reading:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._history = network.history

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._root),
            web.get("/fee_stats", self._fee_stats),
            web.get("/accounts/{account}", self._account),
            web.get("/accounts/{account}/transactions", self._transactions),
            web.get("/accounts/{account}/payments", self._payments),
            web.get("/accounts/{account}/effects", self._effects),
            web.get("/ledgers", self._ledgers),
            web.get("/ledgers/{sequence}", self._ledger),
            web.get("/transactions", self._transactions),
            web.get("/transactions/{hash}", self._transaction),
            web.get("/transactions/{hash}/payments", self._payments),
            web.get("/payments", self._payments),
        ]

    async def _root(self, request: web.Request) -> web.Response:
        _expect_plain(request)
        return hal_reply(resources.root(base_url(request), self._network.latest))

    async def _fee_stats(self, request: web.Request) -> web.Response:
        _expect_plain(request)
        latest = self._network.latest
        recent = self._history.fees_since(latest.sequence - resources.FEE_STATS_LEDGERS + 1)
        return hal_reply(resources.fee_stats(latest, recent))

    async def _account(self, request: web.Request) -> web.Response:
        _expect_plain(request)
        account = self._network.accounts.get(self._named_account(request))
        if account is None:
            raise not_found("account")
        response = hal_reply(resources.account(base_url(request), account))
        response.headers["Latest-Ledger"] = str(self._network.latest.sequence)
        return response

    async def _ledger(self, request: web.Request) -> web.Response:
        _expect_plain(request)
        ledger = self._history.ledger(parse_number("ledger_id", request.match_info["sequence"], 1, 2**32 - 1))
        if ledger is None:
            raise not_found("ledger")
        return hal_reply(resources.ledger(base_url(request), ledger))

    async def _transaction(self, request: web.Request) -> web.Response:
        _expect_plain(request)
        return hal_reply(resources.transaction(base_url(request), self._named_transaction(request)))

    async def _ledgers(self, request: web.Request) -> web.StreamResponse:
        def read(page: Page) -> list[Json]:
            return [resources.ledger(base_url(request), each) for each in self._history.ledgers(page)]

        allow_parameters(request, PAGING)
        return await serve_feed(request, self._network, read, Page())

    async def _transactions(self, request: web.Request) -> web.StreamResponse:
        def read(page: Page) -> list[Json]:
            return [
                resources.transaction(base_url(request), each) for each in self._history.transactions(page)
            ]

        allow_parameters(request, (*PAGING, "include_failed"))
        return await serve_feed(request, self._network, read, self._scope(request))

    async def _payments(self, request: web.Request) -> web.StreamResponse:
        def read(page: Page) -> list[Json]:
            return [resources.payment(base_url(request), each) for each in self._history.payments(page)]

        allow_parameters(request, (*PAGING, "include_failed", "join"))
        return await serve_feed(request, self._network, read, self._scope(request))

    async def _effects(self, request: web.Request) -> web.Response:
        return serve_effects(request, self._history, self._named_account(request))

    def _scope(self, request: web.Request) -> Page:
        if "account" in request.match_info:
            return Page(account=self._named_account(request))
        if "hash" in request.match_info:
            start = int(self._named_transaction(request)["paging_token"])
            # Horizon lists a transaction's own payments even if it failed.
            return Page(after=start, before=start + TRANSACTION_STEP, include_failed=True)
        return Page()

    def _named_account(self, request: web.Request) -> str:
        """Return an address that exists or has a history, as a merged account does."""
        account_id = request.match_info["account"]
        if account_id in self._network.accounts or self._history.mentions(account_id):
            return account_id
        if not StrKey.is_valid_ed25519_public_key(account_id):
            raise invalid("account_id", "must be an address that starts with G")
        raise not_found("account")

    def _named_transaction(self, request: web.Request) -> Json:
        if not re.fullmatch("[0-9a-f]{64}", request.match_info["hash"]):
            raise invalid("tx_id", "must be 64 lowercase hexadecimal digits")
        included = self._history.transaction(request.match_info["hash"])
        if included is None:
            raise not_found("transaction")
        return included.record


def _expect_plain(request: web.Request) -> None:
    allow_parameters(request)
    if wants_stream(request):
        raise Problem("not_acceptable", "The sandbox streams only ledgers, transactions and payments.", 406)
