"""The run's database: its backups, and the databases that are restored from them."""

import asyncio
from uuid import uuid4

import psycopg
from sqlalchemy import make_url

from corridor.database import schema
from corridor.database.connection import connect
from corridor.database.private.binaries import find_binaries


class Database:
    def __init__(self, url, folder):
        self.url = url
        self._dump = folder / "backup.dump"

    async def rows(self, statement, *values):
        async with await psycopg.AsyncConnection.connect(self.url, autocommit=True) as connection:
            cursor = await connection.execute(statement, values or None)
            return await cursor.fetchall() if cursor.description else None

    async def migrate(self):
        engine = connect(self.url)
        await schema.migrate(engine)
        await engine.dispose()

    async def back_up(self):
        await self._run("pg_dump", "--format=custom", "--compress=0", f"--file={self._dump}")

    async def restore(self):
        """Go on in a new database, filled from the latest backup."""
        name = f"restored_{uuid4().hex}"
        await self.rows(f"create database {name} template template0")
        self.url = make_url(self.url).set(database=name).render_as_string(hide_password=False)
        await self._run("pg_restore", "--single-transaction", str(self._dump))

    async def _run(self, program, *arguments):
        ((version,),) = await self.rows("show server_version_num")
        binaries = await asyncio.to_thread(find_binaries, int(version) // 10_000)
        process = await asyncio.create_subprocess_exec(
            binaries / program, f"--dbname={self.url}", *arguments, stderr=asyncio.subprocess.PIPE
        )
        _, errors = await process.communicate()
        assert process.returncode == 0, errors.decode()
