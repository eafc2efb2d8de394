from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, model_validator

from corridor.setting_types import Name, Section


class TemporalSettings(Section):
    address: str = Field(default="localhost:7233", pattern=r"^[A-Za-z0-9_.:\[\]-]+:[0-9]{1,5}$")
    namespace: str = Field(default="default", min_length=1, max_length=255)
    prefix: Name = "corridor"  # Of its task queues and workflow ids.
    api_key: SecretStr | None = None
    tls: bool = False  # An API key or any of the files turns it on too.
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.certificate_file is None) != (self.key_file is None):
            raise ValueError("certificate_file and key_file go together")
        return self
