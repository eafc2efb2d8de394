from typing import Any

from corridor.saga import Saga

SAGAS: list[Saga[Any]] = []
