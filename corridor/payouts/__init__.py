"""Payouts. `saga.py` shows the whole of one at a glance."""
