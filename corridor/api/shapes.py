"""The parts that requests and answers share."""

from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from corridor.saga import StepStatus

Item = TypeVar("Item")


def _within_reach(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("the year must be from 1970 to 9998")
    return moment.astimezone(UTC)


Amount = Annotated[str, Field(description="A decimal string, never a number.", examples=["100.00"])]
Reason = Annotated[str, Field(description="Why. It goes into the audit log.", examples=["ticket 4411"])]
CustomerName = Annotated[str, Field(examples=["acme"])]
RouteName = Annotated[str, Field(examples=["mxn"])]
Moment = Annotated[AwareDatetime, AfterValidator(_within_reach)]


def example(**body: Any) -> ConfigDict:
    """For a body whose fields cannot all be given at once."""
    return ConfigDict(json_schema_extra={"examples": [body]})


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


class Step(BaseModel):
    name: str = Field(examples=["ledger.reserve"])
    status: StepStatus


class Entry(BaseModel):
    id: int
    kind: str = Field(examples=["reserve"])
    simulated: bool
    booked_at: datetime
    happened_at: datetime
    debits: dict[str, Amount] = Field(examples=[{"available:acme": "100.2500000"}])
    credits: dict[str, Amount] = Field(examples=[{"hold:acme": "100.2500000"}])


class Approval(BaseModel):
    status: Literal["pending", "approved", "rejected", "lapsed"]
    cause: str = Field(examples=["it is above 10000.0000000 USDC"])
    decided_by: str | None


class Decided(BaseModel):
    """Beside these it has the action's result, or what the proposal would do."""

    model_config = ConfigDict(extra="allow")

    proposal: int | None = Field(
        description="If not null, nothing is done until a second person approves it."
    )
