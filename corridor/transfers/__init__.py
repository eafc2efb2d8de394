"""Transfers between customers, on one shard or across two, and what the shards then owe each other."""
