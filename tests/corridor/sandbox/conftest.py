import logging

import pytest

from tests.corridor.sandbox.client import running


@pytest.fixture
async def client(tmp_path):
    async with running(tmp_path / "sandbox") as client:
        yield client


@pytest.fixture
async def alice(client):
    return await client.account()


@pytest.fixture
async def bob(client):
    return await client.account()


@pytest.fixture
async def mxn(client):
    return await client.log_in("mxn", await client.holder())


@pytest.fixture
async def ngn(client):
    return await client.log_in("ngn", await client.holder())


@pytest.fixture(params=["mxn", "ngn"])
async def anchor(client, request):
    return await client.log_in(request.param, await client.holder())


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    """A ledger that fails to close, or an anchor's job that crashes, shows only in the log."""
    yield
    records = caplog.get_records("setup") + caplog.get_records("call") + caplog.records
    assert [record.getMessage() for record in records if record.levelno >= logging.ERROR] == []
