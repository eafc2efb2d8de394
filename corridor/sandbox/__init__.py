"""A Stellar network, its Horizon and anchors on loopback, for working offline."""
