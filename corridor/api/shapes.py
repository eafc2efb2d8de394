"""The parts that requests and answers share."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Item = TypeVar("Item")

Amount = Annotated[str, Field(description="A decimal string, never a number.", examples=["100.00"])]
Reason = Annotated[str, Field(description="Why. It goes into the audit log.", examples=["ticket 4411"])]


def only_if_any(description: str) -> Any:
    """For a field that those with one shard never see."""
    return Field(default=None, description=description, exclude_if=lambda value: value in (None, []))


class Body(BaseModel):
    """A field that is misspelt is refused, not ignored."""

    model_config = ConfigDict(extra="forbid")


class PageOf(BaseModel, Generic[Item]):
    """Answers a `corridor.paging.Page`."""

    data: list[Item]
    next_cursor: str | None = Field(description="Null on the last page.")
    unreachable_shards: list[int] | None = only_if_any("Their rows are missing from this page.")
