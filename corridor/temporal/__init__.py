"""Temporal as the dispatcher of sagas, for those whose fleets run on it."""
