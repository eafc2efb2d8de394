"""Receives webhooks, and prints those whose signature holds. It needs `pip install standardwebhooks`.

WEBHOOK_SECRET=whsec_… python examples/receiver.py 9000
"""

import os
import sys

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

seen: set[str] = set()  # A real receiver keeps these in the transaction that acts on the event.


async def receive(request: web.Request) -> web.Response:
    try:
        event = Webhook(os.environ["WEBHOOK_SECRET"]).verify(await request.read(), dict(request.headers))
    except WebhookVerificationError:
        return web.Response(status=401)
    if request.headers["webhook-id"] not in seen:  # An event can come more than once.
        seen.add(request.headers["webhook-id"])
        print("verified", event["type"], event["data"]["key"], flush=True)
    return web.Response(status=204)


if __name__ == "__main__":
    server = web.Application()
    server.router.add_post("/", receive)
    web.run_app(server, host="127.0.0.1", port=int(sys.argv[1]))
