import re
from urllib.parse import quote

import pytest

from corridor.console.sessions import COOKIE, link_for, open_link
from corridor.errors import NotAllowed
from corridor.operators.people import Credentials, Vouched, hash_password
from corridor.operators.throttle import FREE_TRIES
from corridor.operators.users import AddUser, ChangePassword, DisableUser, SetRole
from tests.corridor.console.client import HASH, PASSWORD, serve_console

CHECKER = Vouched("checker", "a test")


async def is_in(browser):
    return (await browser.get("/")).path == "/"


async def test_a_person_signs_in_goes_where_they_meant_to_and_signs_out(world):
    console = await serve_console(world)
    browser = await console.browser()
    form = await browser.get("/payouts", outcome="refused")
    wrong = await browser.send(form, name="maker", password="a guess")
    assert (wrong.status, "password is wrong" in wrong.text, "a guess" in wrong.body) == (403, True, False)
    assert (await browser.send(form, name="maker", password=PASSWORD, token="0" * 64)).status == 403
    assert (await (await console.browser()).send(form, name="maker", password=PASSWORD)).status == 403

    action, hidden = form.form()
    typed = [*hidden, ("name", " Maker "), ("password", PASSWORD)]
    reply = await browser.call("POST", action, data=typed, allow_redirects=False)
    assert reply.headers["location"] == "/payouts?outcome=refused"
    for cookie in reply.headers.getall("set-cookie"):
        assert all(each in cookie for each in ("__Host-", "HttpOnly", "Secure", "SameSite=lax"))
    secret = re.search(f"{COOKIE}=([^;]+)", reply.headers["set-cookie"])[1]
    assert secret not in str(await world.sql("select * from console_sessions"))

    for elsewhere in (
        "//elsewhere.invalid",
        "/\\elsewhere.invalid",
        "https://elsewhere.invalid",
        "/\t/a.invalid",
    ):
        reply = await browser.call(
            "POST", f"/sign-in?next={quote(elsewhere)}", data=typed, allow_redirects=False
        )
        assert reply.headers["location"] == "/"
    assert "You are signed out" in (await browser.send(await browser.get("/account"), "/sign-out")).text
    assert await world.sql("select * from console_sessions") == []


async def test_a_session_ends_with_its_time_its_password_or_its_user(world):
    console = await serve_console(world)
    for change in ("expires_at = now()", "seen_at = now() - interval '2 hours'"):
        browser = await console.browser("maker")
        assert await is_in(browser)
        await world.sql(f"update console_sessions set {change}")
        assert not await is_in(browser)

    here, there, other = [await console.browser(each) for each in ("maker", "maker", "reader")]
    new = {"password": "another long one", "again": "another long one"}
    assert (await here.send(await here.get("/account"), "/account", present="a guess", **new)).status == 403
    await here.send(await here.get("/account"), "/account", present=PASSWORD, **new)
    assert [await is_in(each) for each in (here, there, other)] == [False, False, True]

    for browser in (here, there):
        await browser.sign_in("maker", new["password"])
    await world.decide(SetRole(name="maker", as_role="viewer"), CHECKER)
    assert (await there.get("/routes/pause")).status == 403
    await here.send(await here.get("/account"), "/sign-out", everywhere="yes")
    await world.decide(DisableUser(name="reader"), CHECKER)
    assert [await is_in(each) for each in (here, there, other)] == [False, False, False]


async def test_a_stranger_who_guesses_does_not_bar_a_known_browser_or_a_link(world):
    console = await serve_console(world)
    own, stranger, new = [await console.browser() for _ in range(3)]
    await own.sign_in("maker")
    await stranger.sign_in("reader")  # Known, but as somebody else.
    answers = [(await stranger.sign_in("maker", "a guess")).status for _ in range(FREE_TRIES + 1)]
    assert answers == [403] * FREE_TRIES + [429]
    assert [(await each.sign_in("maker")).status for each in (new, own)] == [429, 200]
    assert "maker" in (await new.follow(await link_for(world.app, Credentials("maker", PASSWORD)))).text


async def test_a_sandboxs_link_works_once_and_only_looks_once_there_are_users(world):
    console, link = await serve_console(world, users=False), await open_link(world.app, None)
    first, second = await console.browser(), await console.browser()
    as_cookie = {"Cookie": f"{COOKIE}={link.partition('=')[2]}"}
    assert (await second.call("GET", "/", headers=as_cookie, allow_redirects=False)).status == 303
    offers = [await each.get(link) for each in (first, second)]
    assert [(await first.send(offers[0])).status, (await second.send(offers[1])).status] == [200, 403]
    assert (await second.get(link)).status == 403
    assert "is paused" in (await first.confirm("/routes/pause")).text

    await world.decide(AddUser(name="checker", password_hash=HASH))
    assert (await is_in(first), (await first.get("/routes/resume")).status) == (True, 403)
    await world.reopen(home=world.app.settings.home / "no sandbox")
    with pytest.raises(NotAllowed, match="needs a user"):
        await open_link(world.app, None)


async def test_only_its_button_spends_a_link_or_ends_the_present_session(world):
    console, link = await serve_console(world), await open_link(world.app, "maker")
    chat, reader = await console.browser(), await console.browser("reader")
    assert [(await chat.call(each, link)).status for each in ("HEAD", "GET")] == [200, 200]
    offer = await reader.get(link)
    assert "It ends your present session as reader. Sign in as maker" in offer.text
    assert (await reader.send(offer, token="0" * 64)).status == 403
    assert (await is_in(chat), "reader" in (await reader.get("/account")).text) == (False, True)
    assert "maker" in (await reader.send(offer)).text


async def test_a_new_password_makes_every_browser_a_stranger(world):
    console, password = await serve_console(world), "another long one"
    known, stranger = await console.browser(), await console.browser()
    await known.sign_in("maker")
    await world.decide(ChangePassword(password_hash=hash_password(password)), Vouched("maker", "a test"))
    for _ in range(FREE_TRIES):
        await stranger.sign_in("maker", "a guess")
    assert (await known.sign_in("maker", "a guess")).status == 429
