from contextlib import AsyncExitStack

import pytest

from corridor.saga import Engine, Retries


@pytest.fixture
async def engine_for(database):
    """Makes engines, each as another worker's would be."""
    async with AsyncExitStack() as cleanup:

        def make(*sagas, lease_seconds=30):
            retries = Retries(undo_attempts=3, first_seconds=0.001)
            return cleanup.push_async_exit(
                Engine(database, sagas, None, lease_seconds=lease_seconds, retries=retries)
            )

        yield make
