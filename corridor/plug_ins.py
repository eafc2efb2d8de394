"""The operator's own classes, as corridor.toml names them."""

import pkgutil
from typing import Any

from corridor.errors import CorridorError


def plug_in(what: str, import_name: str, /, **arguments: object) -> Any:
    try:
        return pkgutil.resolve_name(import_name)(**arguments)
    except (ImportError, AttributeError) as error:
        raise CorridorError(f"the {what} {import_name} cannot be loaded: {error}") from None
    except Exception as error:  # Its message may quote a secret.
        raise CorridorError(f"the {what} {import_name} failed to start with {type(error).__name__}") from None
