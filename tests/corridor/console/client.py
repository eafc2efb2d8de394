"""The console on a loopback port, and as much of a browser as forms need."""

from html.parser import HTMLParser
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from corridor.api.service import make_service
from corridor.api.serving import serving
from corridor.console.sessions import open_session
from corridor.operators.people import Vouched, hash_password
from corridor.operators.users import AddUser

PASSWORD = "twelve letters"
HASH = hash_password(PASSWORD)
ROLES = {"checker": "approver", "second": "approver", "maker": "operator", "reader": "viewer"}


class Page(HTMLParser):
    def __init__(self, reply, body):
        super().__init__()
        self.status, self.headers, self.body, self.path = reply.status, reply.headers, body, reply.url.path_qs
        self.tags, self.forms, self.links, self._words = [], {}, [], []
        self.feed(body)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append((tag, attributes))
        if tag == "form":
            self._fields = []
            if attributes.get("method") == "post":
                self.forms[attributes["action"]] = self._fields
        elif tag == "input" and attributes.get("type") == "hidden":
            self._fields.append((attributes["name"], attributes["value"]))
        elif tag == "a" and attributes["href"].startswith("/"):
            self.links.append(attributes["href"])

    def handle_data(self, data):
        self._words.append(data)

    def form(self, ending=""):
        """Its address and its hidden fields."""
        (found,) = [each for each in self.forms.items() if each[0].partition("?")[0].endswith(ending)]
        return found


class Browser:
    def __init__(self, url, http):
        self.url, self.http = url, http

    async def call(self, method, path, **options):
        async with self.http.request(method, URL(self.url + path, encoded=True), **options) as reply:
            return Page(reply, await reply.text())

    async def get(self, path, **fields):
        return await self.call("GET", f"{path}?{urlencode(fields, doseq=True)}" if fields else path)

    async def send(self, page, ending="", **typed):
        action, hidden = page.form(ending)
        return await self.call(
            "POST", action, data=[*(it for it in hidden if it[0] not in typed), *typed.items()]
        )

    async def confirm(self, path, **fields):
        return await self.send(await self.get(path, **fields), reason="a test")

    async def sign_in(self, name, password=PASSWORD):
        return await self.send(await self.get("/sign-in"), name=name, password=password)

    async def follow(self, link):
        return await self.send(await self.get(link))

    async def upload(self, name, content):
        action, hidden = (await self.get("/batches")).form("/batches")
        form = aiohttp.FormData(hidden, quote_fields=False)
        form.add_field("file", content, filename=name)
        return await self.call("POST", action, data=form)


class Console:
    def __init__(self, world, url):
        self.world, self.url = world, url

    async def browser(self, name=None):
        jar = aiohttp.CookieJar(unsafe=True, treat_as_secure_origin=self.url)
        if name:
            jar.update_cookies(dict([await open_session(self.world.app, name)]), URL(self.url))
        http = await self.world.cleanup.enter_async_context(aiohttp.ClientSession(cookie_jar=jar))
        return Browser(self.url, http)


async def serve_console(world, *, users=True, two_people=False):
    for number, (name, role) in enumerate(ROLES.items() if users else ()):
        action = AddUser(name=name, password_hash=HASH, as_role=role)
        await world.decide(action, Vouched("checker", "a test") if number else None)
    if two_people:
        await world.reopen(second_person=True)
    return Console(world, await world.cleanup.enter_async_context(serving(make_service(world.app))))
