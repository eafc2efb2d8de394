"""What SEP-6 and SEP-31 anchors have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar
from urllib.parse import quote

import aiohttp
from yarl import URL

from anchors import callbacks
from anchors.cached import INFO_SECONDS, Cached
from anchors.fields import Details, Vocabulary
from anchors.interface import Anchor, Order, OrderRequest, QuoteRefused, Refused, Stage
from anchors.sep10 import Identity, Login, Member
from anchors.sep12 import ClaimRecord, Customers
from anchors.sep38 import Quotes
from anchors.terms import Terms
from anchors.transactions import CUSTOMER_UPDATE, TRANSACTION_UPDATE, Transaction
from anchors.transport import Reply, Transport
from anchors.values import Form, Model
from ledger import Asset

Info = TypeVar("Info", bound=Model)


class _Found(Model):
    transaction: Transaction


class StandardAnchor(Anchor, Generic[Info]):
    PROTOCOL: ClassVar[str]
    SERVER: ClassVar[str]  # Its key in stellar.toml.
    STAGES: ClassVar[Mapping[str, Stage]]
    NOBODY: ClassVar[Member | None] = None  # The login for terms and prices, where each person has one.
    _info_model: type[Info]

    def __init__(
        self,
        session: aiohttp.ClientSession,
        name: str,
        home_domain: str,
        identity: Identity,
        *,
        pinned_key: str | None = None,
        funding_method: str | None = None,
        field_names: Mapping[str, str] | None = None,
        claim_record: ClaimRecord | None = None,
    ) -> None:
        """`field_names` maps a SEP-9 name to the anchor's own."""
        self._name = name
        self._funding_method = funding_method
        self._vocabulary = Vocabulary(field_names or {})
        self._login = Login(Transport(session, name), identity, home_domain, pinned_key, self.SERVER)
        self._customers = Customers(self._login, name, claim_record)
        self._quotes = Quotes(self._login, self.PROTOCOL, self.NOBODY, funding_method)
        self._info = Cached(self._read_info, INFO_SECONDS)

    async def close(self) -> None:
        await self._info.close()
        await self._quotes.close()
        await self._login.close()

    async def check(self, asset: Asset) -> None:
        await self._terms(asset)

    async def order(self, order_id: str) -> Order:
        return (await self._transaction(order_id)).as_order(self.STAGES)

    async def provide(self, order_id: str, request: OrderRequest) -> None:
        found = await self._transaction(order_id)
        if found.status == CUSTOMER_UPDATE:
            await self._update_people(found, request, self._owner(order_id))
        elif found.status == TRANSACTION_UPDATE:
            form = found.fields_to_update()
            details = self._about(request, form, await self._terms(request.asset))
            url, update = await self._order_url(found.id), self._update({"transaction": details.fill(form)})
            reply = await self._login.send(
                "the order's update", "PATCH", url, member=self._owner(order_id), json=update
            )
            # Another process may have given it first. If not, the values were not good enough.
            if reply.status != 400:
                reply.content()
            elif (await self._transaction(order_id)).status == TRANSACTION_UPDATE:
                changeable = [name for name in form if name not in details.fixed]
                raise details.lacking(changeable) if changeable else Refused(reply.refusal())

    async def order_in_callback(self, host: str, headers: Mapping[str, str], body: bytes) -> str | None:
        endpoints = await self._login.endpoints()
        return callbacks.order_in(endpoints.signing_key, host, headers, body, self._login.now())

    @abstractmethod
    async def _terms(self, asset: Asset) -> Terms:
        """Raises `Refused` unless the anchor takes the asset."""

    @abstractmethod
    async def _ask_for_order(self, order_id: str) -> Reply: ...

    @abstractmethod
    async def _update_people(
        self, found: Transaction, request: OrderRequest, owner: Member | None
    ) -> None: ...

    def _update(self, fields: dict[str, Any]) -> dict[str, Any]:
        return fields

    def _owner(self, order_id: str) -> Member | None:
        """The login that the order belongs to."""
        return None

    async def _transaction(self, order_id: str) -> Transaction:
        reply = (await self._ask_for_order(order_id)).of_known_order()
        found = reply.read(_Found).transaction
        if found.id != self.external_id(order_id):
            raise Refused(f"{reply.what} was answered with another order")
        return found

    async def _read_info(self) -> Info:
        reply = await self._login.send(
            "reading the terms", "GET", await self._url("info"), member=self.NOBODY
        )
        return reply.read(self._info_model)

    async def _url(self, path: str) -> URL:
        return (await self._login.endpoints()).orders / path

    async def _order_url(self, external_id: str) -> URL:
        return (await self._url("transactions")).joinpath(quote(external_id, safe=""), encoded=True)

    def _rail(self, request: OrderRequest, terms: Terms) -> str:
        return self._funding_method or terms.rail_for(request.method, self._name)

    def _about(self, request: OrderRequest, form: Form, terms: Terms) -> Details:
        return self._vocabulary.transaction(request, form, self._rail(request, terms))


def check_quote_was_taken(reply: Reply, request: OrderRequest) -> None:
    """Neither protocol has a code for a bad quote, so any plain refusal of a quoted order may be one."""
    if request.quote_id and reply.status == 400:
        raise QuoteRefused(reply.refusal())
