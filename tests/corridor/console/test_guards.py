import re
from uuid import uuid4

from corridor.console.site import _PAGES
from corridor.console.visits import MOST_BYTES
from tests.corridor.console.client import serve_console

OPEN = ("/sign-in", "/sign-in/link")
OWN_ACCOUNT = ("/sign-out", "/account")
FIELDS = """
    q name customer route outcome from until cursor status subject days as id how asset format shard role
    source destination amount key
"""


def routes(method, saga_id):
    return [
        re.sub("{number.*?}", "1", each.path).replace("{id}", saga_id)
        for module in _PAGES
        for each in module.pages.routes
        if method in each.methods
    ]


async def test_every_page_needs_a_session_and_every_form_its_token_and_a_role(world):
    payout_id, console = await world.create(), await serve_console(world)
    nobody, reader, checker = [await console.browser(each) for each in (None, "reader", "checker")]
    lines = await world.sql("select * from audit_log")
    for method in ("GET", "POST"):
        for path in set(routes(method, payout_id)) - set(OPEN):
            assert (await nobody.call(method, path)).path.startswith("/sign-in"), path

    readers_form = dict((await reader.get("/account")).form("/sign-out")[1]) | {"reason": "a test"}
    for path in routes("POST", payout_id):
        for form in (readers_form, {"once": "1", "reason": "a test"}, {"token": "\u00e9"}):
            refused = await checker.call("POST", path, data=form)
            assert (refused.status, bool(re.search("out of date|no cookie", refused.text))) == (403, True), (
                path
            )
        if path not in (*OPEN, *OWN_ACCOUNT):
            assert "takes the role" in (await reader.call("POST", path, data=readers_form)).text, path
    assert await world.sql("select * from audit_log") == lines

    maker = await console.browser("maker")
    makers_form = dict((await maker.get("/account")).form("/sign-out")[1]) | {"reason": "a test"}
    for path in (
        "/people",
        "/people/disable?name=reader",
        "/proposals/1/approve",
        f"/approvals/{payout_id}/approve",
    ):
        assert "takes the role approver" in (await maker.call("POST", path, data=makers_form)).text, path


async def test_odd_input_is_refused_in_words(world):
    payout_id, checker = await world.create(), await (await serve_console(world)).browser("checker")
    form = dict((await checker.get("/account")).form("/sign-out")[1])
    for saga_id, odd in [
        (payout_id, "%00"),
        ("%00%ff", "9" * 30),
        (str(uuid4()), "0001-01-01"),
        ("x", "acme"),
    ]:
        for path in routes("GET", saga_id):
            page = await checker.get(f"{path}?{'&'.join(f'{each}={odd}' for each in FIELDS.split())}")
            assert page.status < 500, page.path
        for path in set(routes("POST", saga_id)) - {"/sign-out"}:
            typed = form | dict.fromkeys(
                ["reason", "name", "password", "again", "shown", "recipient.x"], "\0"
            )
            assert (await checker.call("POST", path, data=typed)).status < 500, path

    assert (
        await checker.call("POST", "/routes/pause", data=form | {"reason": "x" * MOST_BYTES})
    ).status == 413
    broken = {"Content-Type": "multipart/form-data; boundary=x"}
    assert "cannot be read" in (await checker.call("POST", "/batches", data=b"y", headers=broken)).text
    for path in ("/nowhere", f"/breaks/{'9' * 30}", "/static/../site.py"):
        missing = await checker.get(path)
        assert (missing.status, missing.headers["cache-control"]) == (404, "no-store")
        assert "default-src 'none'" in missing.headers["content-security-policy"]
