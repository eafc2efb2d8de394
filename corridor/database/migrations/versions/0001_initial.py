"""The initial schema. Each package keeps its part in a `schema.sql` beside its code."""

from importlib.resources import files

from alembic import op
from sqlalchemy import text

from corridor.saga.states import TRANSITIONS

revision = "0001"
down_revision = None

_PACKAGES = (
    "ledger",
    "bridge",
    "reconciliation",
    "corridor.saga",
    "corridor",
    "corridor.payouts",
    "corridor.operators",
    "corridor.treasury",
    "corridor.reconciling",
    "corridor.screening",
    "corridor.transfers",
    "corridor.api",
    "corridor.webhooks",
    "corridor.batches",
    "corridor.console",
    "corridor.metrics",
)


def upgrade() -> None:
    connection = op.get_bind()
    for package in _PACKAGES:
        sql = files(package).joinpath("schema.sql").read_text(encoding="utf-8")
        connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
    connection.execute(
        text("insert into saga_transitions values (:before, :after)"),
        [
            {"before": before.value, "after": each.value}
            for before, after in TRANSITIONS.items()
            for each in after
        ],
    )
