"""Horizon's HTTP API over the sandbox network."""
