"""A database role that can run Corridor, and cannot get round what the database itself enforces.

What it is granted follows from the catalogue: it may write to a table unless a trigger there refuses that.
"""

from typing import Any

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.text import one_line

_READ_ONLY = {"corridor_version", "installation", "ledger_accounts", "saga_transitions"}
# What has been paid is known by these, so none of their rows may go.
_NO_DELETE = {"sagas", "saga_steps", "payouts", "payout_evidence", "payout_volumes", "movements", "envelopes"}
_NO_DELETE |= {"stellar_payments", "customers", "users", "proposals", "approvals", "api_keys"}
_NO_DELETE |= {"transfers", "settlements", "events", "reconciliation_runs", "reconciliation_breaks"}
_ALSO = {
    "ledger_seals": {"update"},  # Locking the table takes this. Its trigger still refuses every update.
    **{f"reconciliation_{each}": {"truncate"} for each in ("lines", "accounts", "progress")},
}

# In `tgtype`, 1 is for each row, and 4, 8 and 16 are insert, delete and update.
_TABLES = """
    select relname as name, oid::regclass::text as quoted, array(
        select privilege from (values ('insert', 4), ('delete', 8), ('update', 16)) writes (privilege, bit)
        where not exists (
            select from pg_trigger t join pg_proc p on p.oid = t.tgfoid
            where tgrelid = c.oid and proname ~ 'refuse_change$' and tgtype & (bit | 1) = bit
              and (privilege <> 'update' or tgattr = '')
        )
    ) as unguarded, array(
        select privilege
        from unnest('{select,insert,update,delete,truncate,references,trigger}'::text[]) privilege
        where exists (
            select from pg_roles r where pg_has_role(cast(:role as name), r.oid, 'member') and case
                when privilege in ('insert', 'update') then has_any_column_privilege(r.oid, c.oid, privilege)
                else has_table_privilege(r.oid, c.oid, privilege)
            end
        )
    ) as held
    from pg_class c
    where relnamespace = to_regnamespace(quote_ident(current_schema())) and relkind in ('r', 'p') order by 1
"""
# Trigger functions are left out: they fire without it, and must not be attached to anything else.
_FUNCTIONS = """
    select oid::regprocedure::text as quoted, prorettype <> 'trigger'::regtype as is_called from pg_proc
    where pronamespace = to_regnamespace(quote_ident(current_schema()))
      and proowner = (select relowner from pg_class where oid = 'sagas'::regclass)
"""
_POWERS = """
    select power from pg_roles r, lateral (values
        (1, 'is a superuser', rolsuper),
        (2, 'owns Corridor''s tables', r.oid = (select relowner from pg_class where oid = 'sagas'::regclass)),
        (3, 'may create roles', rolcreaterole),
        (4, 'may write the server''s files', rolname ~ '^pg_(execute_server_program|write_server_files)$'),
        (5, 'may switch triggers off', has_parameter_privilege(r.oid, 'session_replication_role', 'set')),
        (6, 'may create schemas', has_database_privilege(r.oid, current_database(), 'create')),
        (7, 'may create temporary tables', has_database_privilege(r.oid, current_database(), 'temporary')),
        (8, 'may create tables', exists (
            select from pg_namespace n
            where nspname !~ '^pg_' and has_schema_privilege(r.oid, n.oid, 'create')
        ))
    ) powers (rank, power, is_held)
    where is_held and pg_has_role(cast(:role as name), r.oid, 'member') order by rank limit 1
"""
_NAMES = """
    select quote_ident(rolname) as role, quote_ident(current_database()) as database,
           quote_ident(current_schema()) as schema,
           pg_has_role((select relowner from pg_class where oid = 'sagas'::regclass), 'usage') as as_owner
    from pg_roles where rolname = :role
"""


async def grant(app: Corridor, role: str) -> dict[str, list[str]]:
    """On every shard, and in place of what it had. Returns what it may now do with each table."""
    role = one_line(role, "the role's name", most=63)

    async def on_shard(shard: Corridor) -> dict[str, list[str]]:
        async with shard.database.begin() as connection:
            return await _grant(connection, role)

    return (await app.shards.everywhere(on_shard))[0]


async def excess(connection: AsyncConnection, role: str) -> str | None:
    """The gravest thing that the role may do and has no need to, itself or as a member of another."""
    if power := await connection.scalar(text(_POWERS), {"role": role}):
        return str(power)
    for table in await connection.execute(text(_TABLES), {"role": role}):
        if more := set(table.held) - _needed(table):
            return f"has {min(more)} on {table.name}"
    return None


async def lack(connection: AsyncConnection, role: str) -> str | None:
    for table in await connection.execute(text(_TABLES), {"role": role}):
        if missing := _needed(table) - set(table.held):
            return f"lacks {min(missing)} on {table.name}"
    return None


async def _grant(connection: AsyncConnection, role: str) -> dict[str, list[str]]:
    names = (await connection.execute(text(_NAMES), {"role": role})).one_or_none()
    if names is None:
        raise CorridorError(f"there is no role {role!r}: create it first, with `create role … login`")
    if not names.as_owner:
        raise CorridorError("only the owner of Corridor's tables can grant: give its database_url")
    tables = (await connection.execute(text(_TABLES), {"role": role})).all()
    functions = (await connection.execute(text(_FUNCTIONS))).all()
    to, schema = names.role, names.schema
    statements = [
        # Everybody has some of these from the start, and with them could put a table in the place of ours.
        f"revoke create, temporary on database {names.database} from public, {to}",
        f"revoke create on schema {schema} from public, {to}",
        f"revoke all on all tables in schema {schema} from {to}",
        f"revoke all on all sequences in schema {schema} from {to}",
        f"revoke all on routine {', '.join(each.quoted for each in functions)} from {to}",
        f"grant connect on database {names.database} to {to}",
        f"grant usage on schema {schema} to {to}",
        f"grant usage on all sequences in schema {schema} to {to}",
        *(f"grant execute on routine {each.quoted} to {to}" for each in functions if each.is_called),
        *(f"grant {', '.join(_needed(each))} on {each.quoted} to {to}" for each in tables),
    ]
    await connection.exec_driver_sql("; ".join(statements), execution_options={"no_parameters": True})
    if more := await excess(connection, role):
        raise CorridorError(f"{role!r} {more}, which no grant can take away: name a plain role")
    return {each.name: sorted(_needed(each)) for each in tables}


def _needed(table: Any) -> set[str]:
    writes = set() if table.name in _READ_ONLY else set(table.unguarded)
    if table.name in _NO_DELETE:
        writes.discard("delete")
    return {"select", *writes, *_ALSO.get(table.name, ())}
