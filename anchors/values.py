"""Amounts, times, assets and words as the SEPs write them, with bounds on what an anchor may send."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ledger import XLM, Asset, format_amount


class Model(BaseModel):
    """Part of a reply. Servers write what they do not know as null, as "", or not at all."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None and value != ""}
        return given


def _of_sane_size(amount: Decimal) -> Decimal:
    # Polaris writes zero as 0E-7, so exponents are let in; but 0E-999999999 would print as a gigabyte.
    if abs(amount.adjusted()) > 30 or len(amount.as_tuple().digits) > 60:
        raise ValueError("no amount is that long")
    return amount


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:  # Nearer the ends, arithmetic on it overflows.
        raise ValueError("no deadline is that far off")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:300])


Amount = Annotated[Decimal, Field(ge=0), AfterValidator(_of_sane_size)]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
Id = Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
Word = Annotated[str, Field(pattern=r"^[ -~]{1,100}$")]
Prose = Annotated[str, AfterValidator(printable)]


class Asked(Model):
    """What an anchor says of one field that it asks for, or has been given."""

    type: str = "string"
    optional: bool = False
    choices: list[Any] = Field(default_factory=list)
    status: str | None = None


Form = Annotated[dict[Word, Asked], Field(max_length=200)]
Names = Annotated[list[Word], Field(max_length=200)]


def write_amount(amount: int) -> str:
    """The Anchor Platform counts trailing zeros against an asset's decimal places."""
    return format_amount(amount).rstrip("0").removesuffix(".")


def write_asset(asset: Asset) -> str:
    return "stellar:native" if asset == XLM else f"stellar:{asset}"


def read_asset(name: str) -> Asset:
    return XLM if name in ("stellar:native", "native") else Asset(name.removeprefix("stellar:"))


def write_code(asset: Asset) -> str:
    return "native" if asset == XLM else asset.code


def write_currency(currency: str) -> str:
    return f"iso4217:{currency}"
