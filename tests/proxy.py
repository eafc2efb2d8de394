"""Real HTTP servers on loopback, for making a server misbehave."""

import json
from contextlib import asynccontextmanager
from urllib.parse import parse_qs

import aiohttp
from aiohttp import web


@asynccontextmanager
async def serving(handler):
    """Answer every request with `handler`, and give the server's URL."""
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class Proxy:
    """Forwards to `target`. Set `intercept` to a coroutine `(request, forward)` that returns the reply."""

    def __init__(self, target):
        self.target = target
        self.intercept = None
        self.requests = []

    @asynccontextmanager
    async def running(self):
        async with aiohttp.ClientSession() as self._session, serving(self._handle) as self.url:
            yield self

    def hold_back_envelopes(self):
        """Answer each submission as a timeout does. Its envelope goes into the list that is returned."""
        held_back = []

        async def intercept(request, forward):
            if request.method != "POST":
                return await forward()
            held_back.append(parse_qs(await request.text())["tx"][0])
            return problem(504, "timeout")

        self.intercept = intercept
        return held_back

    async def _handle(self, request):
        self.requests.append((request.method, request.path))
        body = await request.read()

        async def forward():
            headers = _only(request.headers, "Content-Type", "Authorization")
            async with self._session.request(
                request.method, self.target + request.path_qs, data=body, headers=headers
            ) as reply:
                kept = _only(reply.headers, "Content-Type", "Latest-Ledger")
                return web.Response(status=reply.status, body=await reply.read(), headers=kept)

        return await (self.intercept(request, forward) if self.intercept else forward())


def problem(status, kind):
    return web.json_response(
        {"type": f"https://stellar.org/horizon-errors/{kind}", "status": status}, status=status
    )


def _only(headers, *names):
    return {name: headers[name] for name in names if name in headers}


def saying(**changes):
    """An `intercept` that changes these fields of any order that an anchor shows."""

    async def intercept(request, forward):
        body = json.loads((reply := await forward()).body)
        body.get("transaction", {}).update(changes)
        return web.json_response(body, status=reply.status)

    return intercept
