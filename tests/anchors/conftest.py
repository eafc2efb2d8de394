import pytest

from tests.anchors.scripted import scripted_anchor


@pytest.fixture
async def anchor():
    async with scripted_anchor() as server:
        server.answer("GET /sep31/transactions/1", (200, {"transaction": {"id": "1", "status": "completed"}}))
        yield server
