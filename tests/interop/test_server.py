"""What keeps Polaris off the public networks. Nothing here opens a connection."""

import pytest

from tests.interop.server import require_loopback

pytestmark = pytest.mark.interop


@pytest.mark.parametrize("url", [None, "", "https://horizon.invalid", "http://127.0.0.1@horizon.invalid"])
def test_polaris_is_given_no_horizon_off_loopback(url):
    with pytest.raises(ValueError, match="loopback"):
        require_loopback(url)
