import pytest

from tests.reconciliation.made_up_history import made_up_history


@pytest.fixture
async def history(database_url):
    async with made_up_history(database_url) as made:
        yield made
