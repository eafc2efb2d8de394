import pytest

from tests.fleet.programs import Temporal


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server
