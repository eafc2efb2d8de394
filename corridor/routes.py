"""Anchors and routes, as corridor.toml describes them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BeforeValidator,
    Field,
    model_validator,
)

from anchors import Method
from corridor.setting_types import Address, Amount, ImportName, Seconds, Section
from ledger import MAX_AMOUNT, UNIT

_USUAL: dict[str, dict[str, str]] = {
    "MXN": {"method": Method.CLABE, "country": "MX"},
    "NGN": {"method": Method.NUBAN, "country": "NG"},
    "EUR": {"method": Method.IBAN},
    "BRL": {"method": Method.PIX, "country": "BR"},
    "KES": {"method": Method.MOBILE_MONEY, "country": "KE"},
}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


class AnchorSettings(Section):
    home_domain: str | None = Field(default=None, pattern=r"^[A-Za-z0-9.-]+(:[0-9]{1,5})?$")
    protocol: Literal["sep31", "sep6"] = "sep31"
    signing_key: Address | None = None
    funding_method: str | None = None
    field_names: dict[str, str] = Field(default={})
    adapter: ImportName | None = None
    options: dict[str, Any] = Field(default={}, repr=False)  # The adapter's.
    max_outstanding: Amount = 100_000 * UNIT

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.home_domain is None) == (self.adapter is None):
            raise ValueError("give either home_domain or adapter")
        others = {"protocol", "signing_key", "funding_method", "field_names"} if self.adapter else {"options"}
        if unused := sorted(others & self.model_fields_set):
            raise ValueError(f"{unused[0]} means nothing {'with' if self.adapter else 'without'} an adapter")
        return self


class Route(Section):
    asset: str
    currency: str = Field(pattern="^[A-Z]{3}$")
    method: Method
    country: str | None = Field(default=None, pattern="^[A-Z]{2}$")
    anchors: Annotated[list[str], BeforeValidator(_listed)] = Field(
        min_length=1, validation_alias=AliasChoices("anchor", "anchors")
    )
    fee: Amount = 0
    fee_percent: Amount = Field(default=0, le=100 * UNIT)
    min_amount: Amount = 1
    max_amount: Amount = MAX_AMOUNT
    leaves_hub: bool = False
    deadline_seconds: Seconds = 24 * 3600
    info_seconds: Seconds = 7 * 24 * 3600
    return_seconds: Seconds = 7 * 24 * 3600
    fund_within_seconds: Seconds | None = None

    @model_validator(mode="before")
    @classmethod
    def _usual_method(cls, values: Any) -> Any:
        usual = _USUAL.get(str(values.get("currency"))) if isinstance(values, dict) else None
        return usual | values if usual else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method is Method.MOBILE_MONEY and self.country is None:
            raise ValueError("a mobile money route needs its country")
        return self

    def fee_for(self, amount: int) -> int:
        """The percentage is rounded down, in the customer's favour, and only here."""
        return self.fee + amount * self.fee_percent // (100 * UNIT)
