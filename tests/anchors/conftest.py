import pytest

from tests.anchors.scripted import scripted_anchor


@pytest.fixture
async def anchor():
    async with scripted_anchor() as server:
        yield server
