"""Reaching PostgreSQL, and keeping its schema the one that this version expects."""
