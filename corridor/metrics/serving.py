from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from corridor.app import Corridor

if TYPE_CHECKING:
    from fastapi import FastAPI


@asynccontextmanager
async def watched_worker(app: Corridor) -> AsyncIterator[None]:
    yield


def add_metrics(api: "FastAPI", app: Corridor) -> None:
    pass
