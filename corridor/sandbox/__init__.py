"""A Stellar network, its Horizon and two anchors on loopback, for working offline."""
