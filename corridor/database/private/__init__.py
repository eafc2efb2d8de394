"""A PostgreSQL server of Corridor's own, inside one folder. docs/database.md describes it."""

from corridor.database.private.sharing import private_server

__all__ = ["private_server"]
