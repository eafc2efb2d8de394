"""Databases for tests. Each is emptied and used again, which spares the disk a copy and a checkpoint."""

import time
from contextlib import contextmanager
from typing import NamedTuple
from uuid import uuid4

import psycopg
from sqlalchemy import make_url

_TABLES_IN_USE = """
    select oid::regclass::text from pg_class
    where relnamespace = 'public'::regnamespace and relkind = 'r' and pg_relation_size(oid) > 0
"""
_SEQUENCES = """
    select seqrelid::regclass::text, coalesce(last, seqstart), last is not null
    from pg_sequence, pg_sequence_last_value(seqrelid) last
"""
_SET_SEQUENCES = (
    "select setval(s, v, used) from unnest(%s::regclass[], %s::int8[], %s::bool[]) _ (s, v, used)"
)
# Any change to the schema, its rights or the planner's statistics rewrites a row in one of these.
_CATALOGS = "class attribute constraint trigger proc namespace depend default_acl sequence statistic"
_VERSIONS = " union all ".join(f"select xmin from pg_{each}" for each in _CATALOGS.split())
_FINGERPRINT = f"select count(*), sum(xmin::text::int8) from ({_VERSIONS}) _"
_UNALTERED = """
    select from pg_database d where datname = %s and datallowconn and datconnlimit = -1 and datacl is null
    and not exists (select from pg_db_role_setting where setdatabase = d.oid)
"""
_DISCONNECT = "select pg_terminate_backend(pid) from pg_stat_activity where datname = %s"


class Contents(NamedTuple):
    rows: dict[str, bytes]
    sequences: list[tuple]


class Databases:
    """On the server of `url`, whose own database is migrated and serves as the template."""

    def __init__(self, url):
        self._url = make_url(url)
        self._admin = self._as_superuser("postgres")
        self._lent, self._spare = set(), []
        self._migrated = self.contents(url)
        with self._as_superuser(self._url.database) as connection:
            self._fingerprint = connection.execute(_FINGERPRINT).fetchone()

    def close(self):
        self._admin.close()

    @contextmanager
    def new(self, template=None):
        """Gives the URL of a database that is freshly migrated, or else a copy of `template`."""
        name = f"test_{uuid4().hex}"
        url = self._url.set(database=name).render_as_string()
        if self._spare and not template:  # Renamed, so that nothing that an earlier test left can find it.
            self._admin.execute(f"alter database {self._spare.pop()} rename to {name}")
        else:
            original = template or self._url.database
            self._admin.execute(f"create database {name} owner {self._url.username} template {original}")
        self._lent.add(url)
        try:
            yield url
        finally:
            self._lent.remove(url)
            if not template and self._emptied(name):
                self._spare.append(name)
            else:
                self._admin.execute(f"drop database {name} with (force)")

    def has_lent(self, url):
        return url in self._lent

    def contents(self, url):
        rows = {}
        with self._as_superuser(make_url(url).database) as connection:
            for (table,) in connection.execute(_TABLES_IN_USE).fetchall():
                with connection.cursor().copy(f"copy {table} to stdout") as copy:
                    rows[table] = b"".join(copy)
            return Contents(rows, connection.execute(_SEQUENCES).fetchall())

    def fill(self, url, contents):
        """Replace all that it holds. The bridge is not to take this for a restore."""
        with self._as_superuser(make_url(url).database) as connection:
            _replace(connection, contents)
            connection.execute("update stellar_history set database_identity = database_identity()")

    def _emptied(self, name):
        """False if more than its rows have been changed."""
        if not self._admin.execute(_UNALTERED, [name]).rowcount:
            return False
        while self._admin.execute(_DISCONNECT, [name]).rowcount:
            time.sleep(0.002)
        with self._as_superuser(name) as connection:
            if unaltered := connection.execute(_FINGERPRINT).fetchone() == self._fingerprint:
                _replace(connection, self._migrated)
        return unaltered

    def _as_superuser(self, name):
        url = self._url.set(username="postgres", database=name)
        return psycopg.connect(url.render_as_string(), autocommit=True)


def _replace(connection, contents):
    with connection.transaction():
        # So that no trigger objects, or adds rows.
        connection.execute("set local session_replication_role = replica")
        connection.execute(";".join(f"delete from {each}" for (each,) in connection.execute(_TABLES_IN_USE)))
        for table, rows in contents.rows.items():
            if rows:
                with connection.cursor().copy(f"copy {table} from stdin") as copy:
                    copy.write(rows)
        connection.execute(_SET_SEQUENCES, [list(each) for each in zip(*contents.sequences, strict=True)])
