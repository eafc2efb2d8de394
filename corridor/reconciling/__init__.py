"""Reconciliation as Corridor runs it: with its payouts, its settings and its people."""
