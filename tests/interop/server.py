"""Polaris's four processes, run from its own environment, and its records as its database has them."""

import asyncio
import ipaddress
import secrets
import socket
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from psycopg.rows import dict_row
from stellar_sdk import Keypair

from tests.waiting import until

HERE = Path(__file__).resolve().parent
PYTHON = HERE.parents[1] / ".venv/polaris/bin/python"
EVERY_SECOND = ("--loop", "--interval", "1")


def require_loopback(url):
    with suppress(ValueError):
        if ipaddress.ip_address(urlsplit(url or "").hostname or "").is_loopback:
            return url
    raise ValueError(f"Polaris may only be given a Horizon at a loopback address, not {url!r}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Polaris:
    def __init__(self, sandbox, database_url, logs, *, distribution, partner, quotes):
        signing = Keypair.random()
        self.port, self.database_url, self.logs = free_port(), database_url, logs
        self.domain = f"127.0.0.1:{self.port}"
        self.signing_key, self.account = signing.public_key, distribution.public_key
        self.processes = {}
        # Nothing is inherited, so no variable of the caller's can point Polaris elsewhere.
        self.environment = {
            "HORIZON_URI": require_loopback(sandbox.horizon_url),
            "STELLAR_NETWORK_PASSPHRASE": sandbox.network_passphrase,
            "ACTIVE_SEPS": "sep-1,sep-6,sep-10,sep-12,sep-31" + (",sep-38" if quotes else ""),
            "HOST_URL": f"http://{self.domain}",
            "LOCAL_MODE": "true",
            "SIGNING_SEED": signing.secret,
            "SERVER_JWT_KEY": secrets.token_hex(),
            "DJANGO_SETTINGS_MODULE": "anchor_site.settings",
            "SECRET_KEY": secrets.token_hex(),
            "DATABASE_URL": database_url,
            "USDC_ISSUER": sandbox.issuer.public_key,
            "DISTRIBUTION_SEED": distribution.secret,
            "PARTNER_ACCOUNT": partner,
            "PYTHONUNBUFFERED": "1",
        }

    @asynccontextmanager
    async def running(self):
        assert PYTHON.exists(), "Polaris is not installed: run `make test-interop`"
        async with AsyncExitStack() as cleanup:
            cleanup.callback(self._print_logs)
            preparing = await self._start(cleanup, "prepare")
            assert await preparing.wait() == 0, "Polaris's database could not be prepared"
            for command in (
                ("runserver", self.domain, "--noreload"),
                ("watch_transactions",),
                ("execute_outgoing_transactions", *EVERY_SECOND),
                ("poll_outgoing_transactions", *EVERY_SECOND),
            ):
                self.processes[command[0]] = await self._start(cleanup, *command)
            await until(self._listens)
            yield self
            self._assert_alive()

    async def orders(self):
        """Oldest first, each with its quote and with what the bank did."""
        return await self.sql("""
            select t.*, q.type as quote_type, q.buy_amount as quoted, b.bank_account, b.times_paid,
                   recipient.fields as recipient, sender.fields as sender
            from polaris_transaction t
            left join polaris_quote q on q.id = t.quote_id
            join anchor_site_transfer b on b.transaction_id = t.id
            join anchor_site_customer recipient on recipient.id = b.recipient_id
            left join anchor_site_customer sender on sender.id = b.sender_id
            order by t.started_at
        """)

    async def set_price(self, currency, usdc):
        await self.sql("update anchor_site_price set usdc = %s where asset = %s", usdc, f"iso4217:{currency}")

    async def sql(self, statement, *values):
        async with await psycopg.AsyncConnection.connect(self.database_url, row_factory=dict_row) as database:
            cursor = await database.execute(statement, values)
            return await cursor.fetchall() if cursor.description else None

    async def _start(self, cleanup, name, *arguments):
        with (self.logs / f"{name}.log").open("w") as log:
            process = await asyncio.create_subprocess_exec(
                PYTHON,
                "-m",
                "django",
                name,
                *arguments,
                cwd=HERE,
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        cleanup.push_async_callback(_end, process)
        return process

    async def _listens(self):
        self._assert_alive()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _assert_alive(self):
        ended = [name for name, process in self.processes.items() if process.returncode is not None]
        assert not ended, f"Polaris's {', '.join(ended)} ended"

    def _print_logs(self):
        """pytest shows them if the test failed."""
        for log in sorted(self.logs.glob("*.log")):
            print(f"--- Polaris: {log.stem}\n{log.read_text()[-10_000:]}")


async def _end(process):
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()
