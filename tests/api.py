"""The API on a loopback port, and a client for it."""

import json
from typing import Any, NamedTuple
from uuid import uuid4

import aiohttp

from corridor.api.keys import CreateKey
from corridor.api.service import make_service
from corridor.api.serving import serving


class Reply(NamedTuple):
    status: int
    headers: Any
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def ok(self):
        assert self.status < 300, self.body
        return self.json

    @property
    def refusal(self):
        assert self.headers["content-type"] == "application/problem+json", self.body
        return self.status, self.json["code"]


class Api:
    def __init__(self, url, key, http):
        self.url, self.key, self.http = url, key, http

    def using(self, key):
        return Api(self.url, key, self.http)

    async def call(self, method, path, body=None, *, once=None, headers=None, **options):
        """`once` is the idempotency key."""
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | (headers or {})
        headers |= {"Idempotency-Key": once} if once else {}
        async with self.http.request(method, self.url + path, json=body, headers=headers, **options) as reply:
            return Reply(reply.status, reply.headers, await reply.read())

    async def get(self, path, **params):
        return await self.call("GET", path, params=params)

    async def post(self, path, body=None, **options):
        return await self.call("POST", path, body, **options)

    async def everything(self, path, **params):
        """The rows of all pages."""
        page = (await self.get(path, **params)).ok
        rows = page["data"]
        while page["next_cursor"]:
            page = (await self.get(path, **params, cursor=page["next_cursor"])).ok
            rows += page["data"]
        return rows


async def new_key(world, *scopes, credentials=None):
    return (await world.decide(CreateKey(name=uuid4().hex, scopes=scopes), credentials))["key"]


async def serve(world, credentials=None):
    """Serves `world.app` as it is now, with a key that has every scope."""
    url = await world.cleanup.enter_async_context(serving(make_service(world.app)))
    http = await world.cleanup.enter_async_context(aiohttp.ClientSession())
    return Api(url, await new_key(world, "all", credentials=credentials), http)
