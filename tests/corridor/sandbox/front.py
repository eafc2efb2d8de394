"""Stands before a sandbox's Horizon, and adds what a real one does and the sandbox's does not."""

from collections import Counter
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer


def problem(status, detail="", headers=None, **extras):
    return web.json_response(
        {"status": status, "detail": detail, "extras": extras}, status=status, headers=headers
    )


def bad_sequence():
    return problem(400, result_codes={"transaction": "tx_bad_seq"})


class Front:
    def __init__(self, upstream, http):
        self.url = None
        self.upstream = upstream
        self.http = http
        self.seen = Counter()
        self.faults = []
        self.events_per_stream = 200

    def once(self, path, reply, *, passed_on=False):
        """Answer the next request for a path with `reply`, after passing it on or instead."""
        self.faults.append((path, reply, passed_on))

    async def handle(self, request):
        self.seen[request.path] += 1
        if fault := next((each for each in self.faults if each[0] == request.path), None):
            self.faults.remove(fault)
            _, reply, passed_on = fault
            if passed_on:
                await self.forward(request)
            return reply
        if request.path == "/friendbot":
            raise web.HTTPTemporaryRedirect(self.upstream + request.path_qs)
        if request.headers.get("Accept") == "text/event-stream":
            return await self.stream(request)
        return await self.forward(request)

    async def forward(self, request):
        form = dict(await request.post()) or None
        async with self.http.request(request.method, self.upstream + request.path_qs, data=form) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    async def stream(self, request):
        left = min(int(request.query.get("limit", 10)), self.events_per_stream)
        response = web.StreamResponse()
        headers = {"Accept": "text/event-stream"}
        async with self.http.get(self.upstream + request.path_qs, headers=headers) as reply:
            with suppress(ConnectionError):
                await response.prepare(request)
                async for line in reply.content:
                    record = line.startswith(b"data: {")
                    # As long as the metadata of a large contract call.
                    padding = b'{"result_meta_xdr": "%s", ' % (b"A" * 600_000)
                    await response.write(line.replace(b"{", padding, 1) if record else line)
                    left -= record
                    if not left:
                        await response.write(b'\nretry: 10\nevent: close\ndata: "byebye"\n\n')
                        break
        return response


@asynccontextmanager
async def in_front_of(upstream):
    async with aiohttp.ClientSession() as http:
        front, app = Front(upstream, http), web.Application()
        app.router.add_route("*", "/{path:.*}", front.handle)
        async with TestServer(app, host="127.0.0.1") as server:
            front.url = f"http://127.0.0.1:{server.port}"
            yield front
