from contextlib import AsyncExitStack
from uuid import uuid4

import pytest

from corridor.saga import Retries
from corridor.settings import Settings
from tests.corridor.saga.drivers import OnPostgres, OnTemporal
from tests.fleet.conftest import temporal  # noqa: F401


@pytest.fixture(params=["postgres", pytest.param("temporal", marks=pytest.mark.fleet)])
def driver(request, tmp_path):
    """The class of engine to use."""
    if request.param == "postgres":
        return OnPostgres

    class OnThisQueue(OnTemporal):
        settings = Settings(home=tmp_path, temporal={"address": request.getfixturevalue("temporal").address})
        queue = uuid4().hex

    return OnThisQueue


@pytest.fixture
async def engine_for(database, driver):
    """Makes engines, each as another worker's would be."""
    async with AsyncExitStack() as cleanup:

        def make(*sagas, lease_seconds=30):
            retries = Retries(undo_attempts=3, first_seconds=0.001)
            return cleanup.push_async_exit(
                driver(database, sagas, None, lease_seconds=lease_seconds, retries=retries)
            )

        yield make
