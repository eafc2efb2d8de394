"""Actions on one shard's own accounts."""

from dataclasses import dataclass, field

from corridor.app import Corridor
from corridor.operators.decisions import Action


@dataclass(frozen=True, kw_only=True)
class OnShard(Action):
    """Never carried out on another shard in its stead."""

    on_shard: int = field(default=0, repr=False)

    async def shard(self, app: Corridor) -> Corridor:
        return app.shards.numbered(self.on_shard)
