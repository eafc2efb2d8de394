"""Payout files: reading them, checking every row, and paying each once."""
