import psycopg


async def let_in(url, allowed):
    """Open a database to connections, or close it and end those that it has."""
    server = url.set(drivername="postgresql", database="postgres").render_as_string()
    async with await psycopg.AsyncConnection.connect(server, autocommit=True) as admin:
        await admin.execute(f"alter database {url.database} allow_connections {allowed}")
        if not allowed:
            ours = "from pg_stat_activity where datname = %s and usename = user"
            await admin.execute(f"select pg_terminate_backend(pid) {ours}", [url.database])
