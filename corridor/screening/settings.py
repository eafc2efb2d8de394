"""The `[limits.ASSET]` and `[screening]` tables of corridor.toml."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from corridor.setting_types import Amount, Section, Url
from corridor.signatures import is_secret


class Limits(Section):
    """For each customer, on amounts without their fees."""

    per_payout: Amount | None = None
    per_day: Amount | None = None
    approval_above: Amount | None = None


class HookSettings(Section):
    url: Url | None = None
    secret: SecretStr | None = None
    timeout_seconds: float = Field(default=5, gt=0, le=60)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url and not (self.secret and is_secret(self.secret.get_secret_value())):
            raise ValueError("the url needs a secret: whsec_, and then at least 24 random bytes in base64")
        return self
