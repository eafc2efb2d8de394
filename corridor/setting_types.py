"""The kinds of value that settings have."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

from ledger import InvalidAmount, parse_amount


def _amount(value: object) -> int:
    if type(value) not in (str, int):
        raise ValueError('write an amount in quotes, such as "2.50": a TOML float is not exact')
    try:
        return parse_amount(str(value))
    except InvalidAmount as error:
        raise ValueError(str(error)) from None


def http_url(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be an http:// or https:// address")
    return value.strip()


ImportName = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
Amount = Annotated[int, BeforeValidator(_amount)]
Url = Annotated[str, AfterValidator(http_url)]
Address = Annotated[str, Field(pattern="^G[A-Z2-7]{55}$")]
Name = Annotated[str, Field(pattern="^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
Seconds = Annotated[float, Field(gt=0, le=365 * 24 * 3600)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
