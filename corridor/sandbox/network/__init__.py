"""The rules of the Stellar network: what is admitted, what lands, and what it changes."""
